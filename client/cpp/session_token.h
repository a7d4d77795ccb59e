#pragma once

#include <vector>

#include "common/mutex.h"
#include "lapse/types.h"

namespace lapse::sdk::internal {

// What a session's reads must see. Thread-safe.
//
// A write in a new epoch says nothing of those before it, which the failover may have lost. So the
// older position is kept in doubt until a read has shown it to the primary.
class SessionToken {
 public:
  struct Demand {
    Position after;
    bool in_doubt = false;
  };

  explicit SessionToken(const Position& position = {}) : latest_(position) {}

  Position latest() const;
  Demand ForRead() const;
  void Wrote(const Position& position);

  // The primary, which is at `primary`, has found `checked` met or lost. False if the session had
  // already heard that.
  bool Settle(const Position& checked, const Position& primary);

 private:
  void Advance(const Position& position) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  mutable Mutex mu_;
  Position latest_ ABSL_GUARDED_BY(mu_);
  std::vector<Position> doubted_ ABSL_GUARDED_BY(mu_);  // Oldest first.
};

}  // namespace lapse::sdk::internal
