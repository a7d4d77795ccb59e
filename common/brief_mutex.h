#pragma once

#include <atomic>
#include <cstdint>

#include "common/mutex.h"

namespace lapse {

// A mutex for locks that each command takes, and mostly holds for under a microsecond. Unlike
// std::mutex and absl::Mutex it is inlined. A waiter spins a little before it sleeps, since a sleep
// and its wakeup cost as much as a hundred commands. ThreadSanitizer does not check its lock order.
class ABSL_LOCKABLE BriefMutex {
 public:
  bool try_lock() {
    uint32_t expected = kFree;
    return state_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire);
  }
  void lock() {
    if (!try_lock()) [[unlikely]] {
      AwaitLock();
    }
  }
  void unlock() {
    if (state_.exchange(kFree, std::memory_order_release) == kAwaited) [[unlikely]] {
      WakeOne();
    }
  }

 private:
  static constexpr uint32_t kFree = 0;
  static constexpr uint32_t kHeld = 1;
  static constexpr uint32_t kAwaited = 2;  // Held, and a thread may be asleep.

  void AwaitLock();
  void WakeOne();

  std::atomic<uint32_t> state_ = kFree;
};

}  // namespace lapse
