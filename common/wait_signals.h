#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <utility>

#include "common/mutex.h"

namespace lapse {

// What a parked command or a held reply waits for.
enum class WaitReason : uint8_t {
  kCommit,        // The log, or a listed replica, to have a record.
  kPosition,      // This replica to apply more, or to learn that it is fresh.
  kConfirmation,  // Replicas to say how far they have applied.
  kPin,           // A snapshot or a digest to finish reading a value.
  kPause,         // Writes to be taken again.
  kScript,        // A long script to end, or to pass its time limit.
  kMemory,        // Other clients to give memory back.
  kKey,           // A key to have something. Its own signal comes through the KeyWaiter.
  kTask,          // Another thread to finish a task or a compaction.
};
inline constexpr size_t kWaitReasons = static_cast<size_t>(WaitReason::kTask) + 1;

// Tells threads that what they wait for may have happened. While none waits for a reason, its
// signal costs one atomic operation. Thread-safe, and no other lock is taken under its own.
class WaitSignals {
 public:
  class Listener {
   public:
    // `wake` runs on the signalling thread, and must be quick.
    Listener(WaitSignals& signals, std::function<void()> wake)
        : signals_(signals), wake_(std::move(wake)) {
      const MutexLock lock(signals_.mutex_);
      signals_.listeners_.push_back(this);
    }
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    ~Listener() {
      const MutexLock lock(signals_.mutex_);
      signals_.listeners_.remove(this);
    }

    // Asks to be woken once. Look at what is awaited afterwards, or a signal may be missed.
    void Arm(WaitReason reason) {
      armed_ |= BitOf(reason);
      signals_.armed_ |= BitOf(reason);
    }
    bool armed(WaitReason reason) const { return (armed_ & BitOf(reason)) != 0; }

   private:
    friend class WaitSignals;

    WaitSignals& signals_;
    const std::function<void()> wake_;
    std::atomic<uint32_t> armed_ = 0;
  };

  void Signal(WaitReason reason) { Send(BitOf(reason)); }
  // For a change that may end any wait: of the role, the lease, the options or the log's health.
  void SignalAll() { Send(UINT32_MAX); }

 private:
  static uint32_t BitOf(WaitReason reason) { return 1U << static_cast<uint32_t>(reason); }

  void Send(uint32_t reasons) {
    // It writes, so that either this sees the listener or the listener sees what changed.
    if ((armed_.fetch_and(~reasons) & reasons) == 0) return;
    const MutexLock lock(mutex_);
    for (Listener* listener : listeners_) {
      if ((listener->armed_.fetch_and(~reasons) & reasons) != 0) listener->wake_();
    }
  }

  Mutex mutex_;
  std::list<Listener*> listeners_ ABSL_GUARDED_BY(mutex_);
  std::atomic<uint32_t> armed_ = 0;
};

}  // namespace lapse
