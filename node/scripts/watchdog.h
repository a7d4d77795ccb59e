#pragma once

#include <functional>
#include <thread>

#include "absl/time/time.h"
#include "common/clock.h"
#include "common/mutex.h"
#include "common/wakeup.h"

namespace lapse::scripts {

// Raises an alarm, from a thread of its own, when a job takes too long. While jobs keep coming
// that thread polls, so arming costs no system call. Otherwise it sleeps. Thread-safe.
class Watchdog {
 public:
  // `alarm` is called again and again until Disarm(), and never after.
  Watchdog(const Clock& clock, std::function<void()> alarm);

  // Returns the monotonic time.
  absl::Duration Arm(absl::Duration limit);
  void Disarm();

 private:
  // Returns how long to wait before the next call.
  absl::Duration Poll();

  const Clock& clock_;
  const std::function<void()> alarm_;
  Wakeup wakeup_;
  Mutex mutex_;
  absl::Duration deadline_ ABSL_GUARDED_BY(mutex_) = absl::InfiniteDuration();
  bool armed_since_poll_ ABSL_GUARDED_BY(mutex_) = false;
  bool asleep_ ABSL_GUARDED_BY(mutex_) = false;
  std::jthread thread_;
};

}  // namespace lapse::scripts
