#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <optional>

#include "absl/time/time.h"
#include "replication/stream/lag.h"

namespace lapse {

// Says how far a replica may apply its log, which an operator can delay and pause. Records
// and echoes wait here in the order of their arrival. Thread-safe.
class FaultControls {
 public:
  // Whoever applies the log holds `apply_mutex`.
  FaultControls(Lag& lag, const Clock& clock, Mutex& apply_mutex)
      : lag_(lag), clock_(clock), apply_mutex_(apply_mutex) {}

  void SetDelay(absl::Duration delay);
  absl::Duration delay() const;
  // Once this returns, nothing is applied but by Applier::Step().
  void Pause();
  void Resume();
  bool paused() const { return paused_; }

  // The records up to `sequence` have arrived, and behind them perhaps an echo for Lag::OnEcho().
  void OnArrival(uint64_t sequence, std::optional<absl::Duration> fresh_as_of);
  struct Released {
    uint64_t sequence;    // The last that may be applied.
    absl::Duration wait;  // Until more may be, unless wakeup() comes first.
  };
  // Lets out what has waited for the delay.
  Released Release();
  Wakeup& wakeup() { return wakeup_; }

  // Drops the echoes, here and in the Lag at once. They say nothing of a new primary.
  void ForgetEchoes();
  // Drops the arrivals too.
  void Clear();

 private:
  struct Arrival {
    absl::Duration at;
    uint64_t sequence;
    std::optional<absl::Duration> fresh_as_of;
  };

  Released ReleaseAt(absl::Duration now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Lag& lag_;
  const Clock& clock_;
  Mutex& apply_mutex_;
  Wakeup wakeup_;
  std::atomic<bool> paused_ = false;

  mutable Mutex mutex_;
  absl::Duration delay_ ABSL_GUARDED_BY(mutex_);
  std::deque<Arrival> held_ ABSL_GUARDED_BY(mutex_);
  uint64_t released_sequence_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace lapse
