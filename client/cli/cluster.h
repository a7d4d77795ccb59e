// Finds the nodes of a cluster from any one of them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "lapse/admin.h"

namespace lapse::cli {

struct Member {
  std::string address;
  // An error if the node did not answer.
  absl::StatusOr<sdk::NodeStatus> status;
};

Member AskForStatus(std::string_view url, const sdk::ClientOptions& options);

// Follows replication links up from the node at `url` and then down, so that each node comes
// before its replicas. Fails only if that first node does not answer.
absl::StatusOr<std::vector<Member>> DiscoverCluster(std::string_view url,
                                                    const sdk::ClientOptions& options);

}  // namespace lapse::cli
