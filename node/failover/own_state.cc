#include "node/failover/own_state.h"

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

void DescribeState(Core& core, const ElectionStatus& status, v1::ClusterMember& member) {
  member.set_priority(status.priority());
  member.set_serving(core.serving());
  member.set_linked(core.is_replica() && core.serving() && core.links().upstream_connected());
  member.set_needs_link(!core.live_options().serve_stale_data);
  member.set_unannounced(!core.live_options().announced);
}

}  // namespace lapse
