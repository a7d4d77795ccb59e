// The addresses at which nodes reach each other, which need not be those that clients use.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/cluster/cluster.h"

namespace lapse::cli {

// A way to one node.
struct Route {
  std::string address;     // Of its gRPC port, as HOST:PORT.
  uint32_t resp_port = 0;  // At the same host.
};

// The route by the node's `peer-host`, if it has one. Requires: it has answered.
absl::StatusOr<std::optional<Route>> PeerRouteTo(const Member& node,
                                                 const sdk::ClientOptions& options);

// The first of `routes` by which the node at `from` reaches `to`, or else FAILED_PRECONDITION. A
// node that cannot tell, as during an upgrade, is given `fallback`. Requires: `to` has answered.
absl::StatusOr<Route> FindRoute(const std::string& from, const Member& to,
                                const std::vector<Route>& routes, const Route& fallback,
                                const sdk::ClientOptions& options);

}  // namespace lapse::cli
