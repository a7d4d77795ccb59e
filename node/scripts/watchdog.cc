#include "node/scripts/watchdog.h"

#include <utility>

#include "node/core/threads.h"

namespace lapse::scripts {

Watchdog::Watchdog(const Clock& clock, std::function<void()> alarm)
    : clock_(clock),
      alarm_(std::move(alarm)),
      thread_(StartSteps("watchdog", wakeup_, [this] { return Poll(); })) {}

absl::Duration Watchdog::Arm(absl::Duration limit) {
  const MutexLock lock(mutex_);
  const absl::Duration now = clock_.Monotonic();
  deadline_ = now + limit;
  armed_since_poll_ = true;
  if (std::exchange(asleep_, false)) wakeup_.Notify();
  return now;
}

void Watchdog::Disarm() {
  const MutexLock lock(mutex_);
  deadline_ = absl::InfiniteDuration();
}

absl::Duration Watchdog::Poll() {
  constexpr absl::Duration kPollInterval = absl::Milliseconds(10);
  const MutexLock lock(mutex_);
  const bool armed = deadline_ != absl::InfiniteDuration();
  if (armed && clock_.Monotonic() >= deadline_) alarm_();
  asleep_ = !std::exchange(armed_since_poll_, false) && !armed;
  return asleep_ ? absl::InfiniteDuration() : kPollInterval;
}

}  // namespace lapse::scripts
