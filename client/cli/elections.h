// How `status` and `top` put a cluster's elections.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "client/cli/cluster.h"

namespace lapse::cli {

// The most recent of the members' views. Null if none of them uses etcd.
const sdk::Failover* BestViewOf(const std::vector<Member>& members);

// Printable lines on who is elected, and on the last `most` elections. Empty without etcd.
std::string FormatElections(const std::vector<Member>& members, size_t most);

}  // namespace lapse::cli
