#include "node/scripts/watchdog.h"

#include <pthread.h>

#include <chrono>
#include <utility>

namespace lapse::scripts {
namespace {

constexpr std::chrono::milliseconds kPollInterval{10};

}  // namespace

Watchdog::Watchdog(const Clock& clock, std::function<void()> alarm)
    : clock_(clock), alarm_(std::move(alarm)), thread_([this] { Watch(); }) {}

Watchdog::~Watchdog() {
  {
    const MutexLock lock(mutex_);
    ending_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void Watchdog::Arm(absl::Duration limit) {
  const MutexLock lock(mutex_);
  deadline_ = clock_.Monotonic() + limit;
  armed_since_poll_ = true;
  if (std::exchange(asleep_, false)) wake_.notify_one();
}

void Watchdog::Disarm() {
  const MutexLock lock(mutex_);
  deadline_ = absl::InfiniteDuration();
}

void Watchdog::Watch() {
  pthread_setname_np(pthread_self(), "lapse-watchdog");
  MutexLock lock(mutex_);
  while (!ending_) {
    const bool armed = deadline_ != absl::InfiniteDuration();
    if (armed && clock_.Monotonic() >= deadline_) alarm_();
    asleep_ = !std::exchange(armed_since_poll_, false) && !armed;
    if (asleep_) {
      wake_.wait(lock);
    } else {
      wake_.wait_for(lock, kPollInterval);
    }
  }
}

}  // namespace lapse::scripts
