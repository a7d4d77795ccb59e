#pragma once

#include <cstdint>

#include "absl/numeric/int128.h"

namespace lapse {

// A small, fast generator (SplitMix64) whose sequence depends on its seed
// alone. Not for secrets, and not thread-safe.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t Next() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  // From 0 to `bound` - 1.
  uint64_t Below(uint64_t bound) { return absl::Uint128High64(absl::uint128(Next()) * bound); }

 private:
  uint64_t state_;
};

}  // namespace lapse
