#include "client/cli/bench/latencies.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace lapse::cli::bench {

void Latencies::Add(absl::Duration latency, int64_t times) {
  const uint64_t nanos = absl::ToInt64Nanoseconds(latency);
  const uint64_t dropped_bits = std::bit_width(nanos >> kLeadingBits);
  buckets_[(dropped_bits << kLeadingBits) + (nanos >> dropped_bits)] += times;
  count_ += times;
  longest_ = std::max(longest_, latency);
}

absl::Duration Latencies::Quantile(double share) const {
  const auto rank = static_cast<int64_t>(std::ceil(share * static_cast<double>(count_)));
  size_t bucket = 0;
  for (int64_t seen = buckets_[0]; seen < rank;) seen += buckets_[++bucket];
  const uint64_t leading = bucket % (size_t{1} << kLeadingBits);
  return std::min(longest_, absl::Nanoseconds((leading + 1) << (bucket >> kLeadingBits)));
}

}  // namespace lapse::cli::bench
