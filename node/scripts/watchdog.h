#pragma once

#include <condition_variable>
#include <functional>
#include <thread>

#include "absl/time/time.h"
#include "common/clock.h"
#include "common/mutex.h"

namespace lapse::scripts {

// Raises an alarm, from a thread of its own, when a job takes too long. While jobs keep coming
// that thread polls, so arming costs no system call. Otherwise it sleeps. Thread-safe.
class Watchdog {
 public:
  // `alarm` is called again and again until Disarm(), and never after.
  Watchdog(const Clock& clock, std::function<void()> alarm);
  ~Watchdog();

  void Arm(absl::Duration limit);
  void Disarm();

 private:
  void Watch();

  const Clock& clock_;
  const std::function<void()> alarm_;
  Mutex mutex_;
  std::condition_variable wake_;
  absl::Duration deadline_ ABSL_GUARDED_BY(mutex_) = absl::InfiniteDuration();
  bool armed_since_poll_ ABSL_GUARDED_BY(mutex_) = false;
  bool asleep_ ABSL_GUARDED_BY(mutex_) = false;
  bool ending_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace lapse::scripts
