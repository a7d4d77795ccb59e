#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <utility>

#include "common/mutex.h"

namespace lapse {

// Tells the threads that have parked work that something has moved on. While
// none has, a notice costs one atomic operation. Thread-safe.
class Broadcast {
 public:
  class Listener {
   public:
    // `wake` runs on the notifying thread, and must be quick.
    Listener(Broadcast& broadcast, std::function<void()> wake)
        : broadcast_(broadcast), wake_(std::move(wake)) {}
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    ~Listener() { Disarm(); }

    // Asks to be woken once. Look at what is awaited afterwards, or a notice may be missed.
    void Arm() {
      const MutexLock lock(broadcast_.mutex_);
      if (!std::exchange(armed_, true)) broadcast_.armed_.push_back(this);
      broadcast_.any_armed_.exchange(true);
    }
    // Once this returns, `wake` is not running and will not be called.
    void Disarm() {
      const MutexLock lock(broadcast_.mutex_);
      if (std::exchange(armed_, false)) broadcast_.armed_.remove(this);
    }

   private:
    friend class Broadcast;

    Broadcast& broadcast_;
    const std::function<void()> wake_;
    bool armed_ = false;
  };

  void Notify() {
    // An exchange, so that either this sees the listener or the listener sees what changed.
    if (!any_armed_.exchange(false)) return;
    const MutexLock lock(mutex_);
    for (Listener* listener : std::exchange(armed_, {})) {
      listener->armed_ = false;
      listener->wake_();
    }
  }

 private:
  Mutex mutex_;
  std::list<Listener*> armed_;
  std::atomic<bool> any_armed_ = false;
};

}  // namespace lapse
