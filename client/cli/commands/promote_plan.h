// Checks that a replica can be promoted, and finds how the other nodes reach it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/cluster/cluster.h"
#include "client/cli/options/arguments.h"

namespace lapse::cli {

using Words = std::vector<std::string>;

// The nodes, by their gRPC addresses.
struct Plan {
  std::string primary;
  std::string target;
  std::vector<std::string> siblings;
  // For each of the others, the command that makes it follow the target.
  std::map<std::string, Words> follow;
};

// Requires: `target` has answered, and is a replica.
absl::StatusOr<Plan> MakePlan(const Member& target, const sdk::ClientOptions& options);
// The same, but it sets only the target and its siblings.
absl::StatusOr<Plan> MakeEtcdPlan(const Member& target, const Arguments& arguments);

inline Words StopFollowing() { return {"replicaof", "no", "one"}; }
// How a person would send `command`.
std::string CommandLine(const std::string& address, const Words& command,
                        const sdk::ClientOptions& options);
absl::Status CheckStreaming(const sdk::NodeStatus& node);

}  // namespace lapse::cli
