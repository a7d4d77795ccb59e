#include "node/assembly/node.h"

#include <functional>

#include "node/failover/elector.h"

namespace lapse {

Node::Node(const Options& options, Disk& disk, const Clock& clock, Seeds seeds,
           const CommandTable& commands)
    : Core(options, disk, clock, seeds),
      commands_(commands),
      broker_(applier().relay(), pacing().readers(), clock),
      sentinel_broker_(pacing().readers(), clock),
      sentinel_(options, clock, broker(options.sentinel_port != 0)),
      failover_(uses_etcd() ? options.cluster_name : "", clock,
                std::bind_front(&Sentinel::OnRoster, &sentinel_)),
      scripts_(clock) {
  if (uses_etcd()) in_sync().set_reviewer(failover_.wakeup());
  config().Subscribe(std::bind_front(&Node::Apply, this));
}

v1::ShareViewResponse Node::ShareOwnView() {
  v1::ShareViewResponse answer;
  // Before the view, which is then at least as fresh as this says.
  answer.set_in_touch(sentinel_.in_touch());
  *answer.mutable_view() = sentinel_.view();
  DescribeState(*this, failover_, *answer.mutable_state());
  answer.set_leads(is_primary());
  return answer;
}

void Node::Apply(const Options& options) {
  failover_.Configure(options.replica_priority, absl::Seconds(options.election_wait_s),
                      absl::Milliseconds(options.max_loss_ms));
  scripts_.Configure(options);
  broker_.set_limit(options.output_limits.back());
  sentinel_broker_.set_limit(options.output_limits.back());
  broker_.PublishEventsOf(store(), options.notifications);
}

}  // namespace lapse
