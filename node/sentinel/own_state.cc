#include "node/sentinel/own_state.h"

#include "node/assembly/node.h"
#include "node/failover/election_status.h"
#include "node/sentinel/sentinel.h"

namespace lapse {

void DescribeClientPorts(const Options& options, v1::ClusterMember& member) {
  member.set_resp_port(options.public_resp_port());
  // An announced port stands for whichever clients use.
  if (options.announced_port == 0) member.set_tls_port(options.tls_port);
  if (options.sentinel_port == 0) return;
  member.set_sentinel_host(options.announced_sentinel_host);
  member.set_sentinel_port(options.announced_sentinel_port != 0 ? options.announced_sentinel_port
                                                                : options.sentinel_port);
}

void DescribeState(Node& node, v1::ClusterMember& member) {
  member.set_priority(node.failover().priority());
  member.set_serving(node.serving());
  member.set_linked(node.is_replica() && node.serving() && node.links().upstream_connected());
  member.set_needs_link(!node.live_options().serve_stale_data);
  member.set_unannounced(!node.live_options().announced);
}

v1::ShareViewResponse ShareOwnView(Node& node) {
  v1::ShareViewResponse answer;
  // Before the view, which is then at least as fresh as this says.
  answer.set_in_touch(node.sentinel().in_touch());
  *answer.mutable_view() = node.sentinel().view();
  DescribeState(node, *answer.mutable_state());
  answer.set_leads(node.is_primary());
  return answer;
}

}  // namespace lapse
