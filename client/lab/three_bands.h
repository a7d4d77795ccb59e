// Shows how near sampled LRU comes to exact LRU. A cache is filled, each key is read once, and
// half as many new keys are written. Exact LRU then loses just the half that was read first.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace lapse::lab {

struct BandLoad {
  // How many fit in the cache.
  size_t keys = 20'000;
  // Reads the keys against the order of their writing, which fools a policy that ignores reads.
  bool reverse = false;
};

struct Sampling {
  int samples = 0;
  // How many candidates are kept from one eviction to the next.
  int pool = 0;
};

enum class KeyOutcome : uint8_t { kEvicted, kKept, kAdded };

struct Bands {
  // From the half read first, the half read last, and the new keys.
  std::array<int64_t, 3> CountEvictions() const;

  // Of each key, from the least recently used.
  std::vector<KeyOutcome> outcomes;
};

Bands ExactBands(const BandLoad& load);

// On a throwaway node under `allkeys-lru`. CANCELLED after an interrupt.
absl::StatusOr<Bands> MeasureBands(const std::string& lapsed, const BandLoad& load,
                                   const Sampling& sampling);

}  // namespace lapse::lab
