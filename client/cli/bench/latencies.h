#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "absl/time/time.h"

namespace lapse::cli::bench {

// Any number of durations, in fixed memory.
class Latencies {
 public:
  void Add(absl::Duration latency, int64_t times);

  bool empty() const { return count_ == 0; }

  // The time that this share of them did not exceed. It is never too low, and under 1% too high.
  absl::Duration Quantile(double share) const;

 private:
  // A bucket holds the counts of nanoseconds whose leading bits, this many, are the same.
  static constexpr int kLeadingBits = 8;

  // By the number of bits that follow the leading ones, and then by those.
  std::array<int64_t, size_t{64 - kLeadingBits} << kLeadingBits> buckets_{};
  int64_t count_ = 0;
  absl::Duration longest_;
};

}  // namespace lapse::cli::bench
