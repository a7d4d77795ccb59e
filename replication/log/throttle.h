#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "absl/time/time.h"
#include "common/clock.h"
#include "common/mutex.h"
#include "common/wait_signals.h"
#include "common/wakeup.h"

namespace lapse {

// A sender that has not moved for this long holds back no writer, and keeps no log that is in
// the way.
inline constexpr absl::Duration kSenderPatience = absl::Seconds(3);

// Says how far the log may grow before its writers wait. They wait for WaitReason::kPause.
// Places are bytes of the log, as in LogPlace. Thread-safe, and it does no I/O.
class Throttle {
 public:
  enum class Verdict : uint8_t { kGo, kWait, kRefuse };

  struct Allowance {
    uint64_t end_byte = UINT64_MAX;
    // The largest write that waiting could make room for.
    uint64_t most_bytes = UINT64_MAX;
  };
  // What the disk allows.
  struct Room {
    Allowance usual;
    // For a write that adds no data, when `usual` would refuse it.
    Allowance last;
    // Where the log ended when the disk was measured.
    uint64_t measured_byte = 0;
  };

  // A full sync's own limit, which lapses unless it is set again within kSenderPatience.
  class Hold {
   public:
    explicit Hold(Throttle& throttle);
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold();

    void Set(uint64_t end_byte);

   private:
    friend class Throttle;
    Throttle& throttle_;
    // The throttle's mutex guards both.
    uint64_t end_byte_ = UINT64_MAX;
    absl::Duration set_at_;
  };

  Throttle(const Clock& clock, WaitSignals& signals) : clock_(clock), signals_(signals) {}

  // While true, every write may go, and need not be judged.
  bool ample() const { return ample_.load(std::memory_order_relaxed); }
  // For a write that will log about `bytes`.
  Verdict Judge(uint64_t bytes, bool adds_data);

  // The log says what it has queued, and later where that will end once it is written.
  void NoteQueued(uint64_t bytes);
  uint64_t queued_bytes() const { return queued_bytes_.load(std::memory_order_relaxed); }
  void NoteEnd(uint64_t end_byte, uint64_t dequeued_bytes);

  // Call it several times a second, and whenever wakeup() comes.
  void SetRoom(const Room& room);
  Wakeup& wakeup() { return wakeup_; }
  // The largest write that waits for the disk, or 0.
  uint64_t wanted_bytes() const;

  // Whether every write that adds data is refused.
  bool full() const { return full_; }
  bool SlowedWithin(absl::Duration time) const;
  uint64_t waits() const;

 private:
  uint64_t reached_byte() const {
    return end_byte_.load(std::memory_order_relaxed) + queued_bytes();
  }
  bool IsAmple() const;
  void CheckAmple();
  Verdict JudgeSlowly(uint64_t bytes, bool adds_data);
  // Returns whether a hold has moved on or ended.
  bool Update() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Clock& clock_;
  WaitSignals& signals_;
  Wakeup wakeup_;

  // Each write reads the first, which seldom changes. They change under mutex_.
  alignas(64) std::atomic<bool> ample_ = true;
  std::atomic<bool> full_ = false;
  std::atomic<uint64_t> limit_byte_ = UINT64_MAX;

  alignas(64) std::atomic<uint64_t> end_byte_ = 0;
  std::atomic<uint64_t> queued_bytes_ = 0;

  mutable Mutex mutex_;
  Room room_ ABSL_GUARDED_BY(mutex_);
  std::vector<const Hold*> holds_ ABSL_GUARDED_BY(mutex_);
  uint64_t held_byte_ ABSL_GUARDED_BY(mutex_) = UINT64_MAX;
  uint64_t wanted_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t waits_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Duration waited_at_ ABSL_GUARDED_BY(mutex_) = -absl::InfiniteDuration();
};

}  // namespace lapse
