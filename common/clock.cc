#include "common/clock.h"

#include <ctime>

namespace lapse {
namespace {

class PosixClock final : public Clock {
 public:
  int64_t UnixMicros() const override {
    timespec now{};
    clock_gettime(CLOCK_REALTIME, &now);
    return (now.tv_sec * 1'000'000) + (now.tv_nsec / 1000);
  }

  absl::Duration Monotonic() const override {
    timespec now{};
    // Unlike CLOCK_MONOTONIC it runs during a suspend, when a replica does fall behind.
    clock_gettime(CLOCK_BOOTTIME, &now);
    return absl::DurationFromTimespec(now);
  }
};

}  // namespace

const Clock& SystemClock() {
  static const PosixClock clock;
  return clock;
}

}  // namespace lapse
