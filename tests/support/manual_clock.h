#pragma once

#include <atomic>
#include <cstdint>

#include "absl/time/time.h"
#include "common/clock.h"

namespace lapse {

// A clock that moves only when it is told to.
class ManualClock final : public Clock {
 public:
  // 2030-01-01T00:00:00Z.
  static constexpr int64_t kStartMs = 1'893'456'000'000;

  int64_t UnixMicros() const override { return wall_at_start_us_ + elapsed_us_; }
  absl::Duration Monotonic() const override { return absl::Microseconds(elapsed_us_.load()); }

  void Advance(absl::Duration time) { elapsed_us_ += absl::ToInt64Microseconds(time); }
  // Moves the wall clock alone, either way.
  void StepWallClock(absl::Duration step) { wall_at_start_us_ += absl::ToInt64Microseconds(step); }

 private:
  std::atomic<int64_t> wall_at_start_us_ = kStartMs * 1000;
  std::atomic<int64_t> elapsed_us_ = 0;
};

}  // namespace lapse
