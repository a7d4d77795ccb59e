#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>

#include "absl/time/time.h"
#include "common/mutex.h"

namespace lapse {

// Lets one thread sleep until another has work for it. A notice that comes
// while it is awake ends its next wait at once, and costs no system call.
class Wakeup {
 public:
  void Notify() {
    if (notified_.exchange(true)) return;
    const MutexLock lock(mutex_);
    changed_.notify_one();
  }

  // May end early, so the caller looks for work and waits again.
  void Wait(absl::Duration timeout) {
    MutexLock lock(mutex_);
    changed_.wait_for(lock, absl::ToChronoNanoseconds(std::min(timeout, absl::Hours(1))),
                      [this] { return notified_.exchange(false); });
  }

 private:
  Mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> notified_ = false;
};

}  // namespace lapse
