// Finds the nodes of a cluster from any one of them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/topology.h"
#include "lapse/admin.h"

namespace lapse::cli {

struct Member {
  std::string address;
  // An error if the node did not answer.
  absl::StatusOr<sdk::NodeStatus> status;
};

// Here and below, `address` is HOST:PORT, and the credentials in `options` serve every node.
Member AskForStatus(const std::string& address, const sdk::ClientOptions& options);

NodeReport ReportOf(const Member& member);

// Follows replication links up from the node at `address` and then down, so that each node comes
// before its replicas. Fails only if that first node does not answer.
absl::StatusOr<std::vector<Member>> DiscoverCluster(const std::string& address,
                                                    const sdk::ClientOptions& options);

// The records that a replica has received and not applied. Requires: it has an upstream.
uint64_t PendingRecords(const sdk::NodeStatus& replica);

}  // namespace lapse::cli
