// Counts the misses of an eviction policy on a trace.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/lab/trace.h"

namespace lapse::lab {

// A node refuses a value that would take up most of its memory.
inline constexpr size_t kFewestCapacityKeys = 2;

struct Replay {
  std::string policy;
  // The node gets the memory that this many keys take. At least kFewestCapacityKeys.
  size_t capacity_keys = kFewestCapacityKeys;
  // The most requests a second. 0 is no limit.
  int64_t rate = 0;
};

struct Score {
  // The mean while the cache was full. The table and the policy take memory too, and their share
  // changes, so this is near the capacity but may not equal it.
  size_t held_keys = 0;
  int64_t misses = 0;
  // Those of exact LRU with room for `held_keys`.
  int64_t lru_misses = 0;
};

// Replays `trace` on a throwaway node that starts empty, and tells `on_progress` the size of each
// batch that is done. CANCELLED after an interrupt.
absl::StatusOr<Score> MeasureMisses(const std::string& lapsed, const Trace& trace,
                                    const Replay& replay,
                                    absl::FunctionRef<void(size_t)> on_progress);

}  // namespace lapse::lab
