// How `status`, `top` and `member` put a cluster's elections.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "client/cli/cluster/cluster.h"

namespace lapse::cli {

// A member of an etcd cluster.
struct MemberStatus {
  std::string address;
  bool primary = false;
  bool registered = false;
  bool in_sync = false;
  bool awaited = false;
};

// Of every member that `view` names, in the order of their addresses.
std::vector<MemberStatus> MemberStatusesOf(const sdk::Failover& view);

// Printable lines on who is elected, who may be next, and the last `most` elections. Empty without
// etcd.
std::string FormatElections(const std::vector<Member>& members, size_t most);

}  // namespace lapse::cli
