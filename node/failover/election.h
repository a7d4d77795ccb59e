#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lapse/v1/admin.pb.h"
#include "node/failover/roster.h"

namespace lapse {

struct Verdict {
  const Roster::Member* winner = nullptr;
  // Why it wins, or else why no one can yet.
  std::string reason;
  v1::ElectionCause cause = v1::ELECTION_CAUSE_UNSPECIFIED;
  // Above every number that a candidate has heard of.
  uint64_t epoch_number = 0;
  // If no one can win yet: the addresses of the nodes that could change that.
  std::vector<std::string> awaited;
};

// Who is to be the primary of a cluster that has none. Every node that has `waited` for absent
// members, or that has not, finds the same.
Verdict Decide(const Roster& roster, bool waited);

}  // namespace lapse
