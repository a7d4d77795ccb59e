#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/time/time.h"
#include "storage/keyspace/store.h"

namespace lapse {

// `keys` is how many could be evicted. The thread must have no transaction open.
void RebuildRanksIfDue(Store& store, size_t keys);

// What eviction needs done even while nothing is evicted, on a replica too.
//
// Not thread-safe.
class EvictionUpkeep {
 public:
  EvictionUpkeep(Store& store, absl::Duration monotonic);

  // Call it every second or so.
  void Run(absl::Duration monotonic);

 private:
  void AgeMarks(absl::Duration elapsed);

  Store& store_;
  absl::Duration ran_at_;
  uint64_t next_hash_ = 0;
};

}  // namespace lapse
