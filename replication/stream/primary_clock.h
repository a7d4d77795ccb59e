#pragma once

#include <atomic>
#include <cstdint>
#include <limits>

#include "absl/time/time.h"
#include "common/clock.h"

namespace lapse {

// The clock by which a replica judges deadlines: the primary's wall clock, as
// last heard, advanced by the local monotonic one. Until then it is the local clock.
class PrimaryClock final : public Clock {
 public:
  explicit PrimaryClock(const Clock& local) : local_(local) {}

  int64_t UnixMicros() const override {
    const int64_t offset_us = offset_us_.load(std::memory_order_relaxed);
    return offset_us == kUnknown ? local_.UnixMicros() : MonotonicMicros() + offset_us;
  }
  absl::Duration Monotonic() const override { return local_.Monotonic(); }

  // A report is stale by its time in transit, which would make the clock jump back and due keys
  // reappear. So a step back counts only as far as the round trip cannot explain it.
  void Observe(int64_t primary_unix_us, absl::Duration round_trip) {
    const int64_t lowest_us = primary_unix_us - MonotonicMicros();
    const int64_t highest_us = lowest_us + absl::ToInt64Microseconds(round_trip);
    const int64_t offset_us = offset_us_.load(std::memory_order_relaxed);
    if (offset_us < lowest_us) {
      offset_us_ = lowest_us;
    } else if (offset_us > highest_us) {
      offset_us_ = highest_us;
    }
  }

  // Makes it the local clock again.
  void Forget() { offset_us_ = kUnknown; }

 private:
  static constexpr int64_t kUnknown = std::numeric_limits<int64_t>::min();

  int64_t MonotonicMicros() const { return absl::ToInt64Microseconds(local_.Monotonic()); }

  const Clock& local_;
  std::atomic<int64_t> offset_us_ = kUnknown;
};

}  // namespace lapse
