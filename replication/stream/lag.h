#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <optional>

#include "absl/time/time.h"
#include "common/clock.h"
#include "common/histogram.h"
#include "common/mutex.h"
#include "common/wakeup.h"
#include "replication/snapshot/applied_state.h"

namespace lapse {

// How far one place in a log is from a later one.
struct LogDistance {
  uint64_t records = 0;
  uint64_t bytes = 0;
};

// How far a replica is behind its primary, and when to send the probes that measure it. Times are
// on the replica's monotonic clock. Thread-safe.
class Lag {
 public:
  Lag(const AppliedState& applied, const Clock& clock) : applied_(applied), clock_(clock) {}

  // The store holds all that the primary had at this time. Empty if that is unknown.
  std::optional<absl::Duration> fresh_as_of() const {
    const int64_t ns = fresh_as_of_ns_.load(std::memory_order_acquire);
    if (ns == kUnknownNs || applied_.loading()) return std::nullopt;
    return absl::Nanoseconds(ns);
  }
  // The time since then, which is an upper bound on the lag.
  std::optional<absl::Duration> time() const;
  // Of the primary's log, as of the last that was heard. Zero on a primary.
  LogDistance unapplied() const;
  // From a key's deadline to applying its DEL.
  LiveHistogram& inconsistency_window() { return inconsistency_window_; }

  // Says that the records up to `sequence` are all that the primary had at `fresh_as_of`.
  void OnEcho(uint64_t sequence, absl::Duration fresh_as_of);
  void OnApplied(uint64_t sequence);
  // Says how much of the primary's log has yet to arrive.
  void NoteUnreceived(LogDistance distance);
  // For a new primary or a new history, of which the echoes and the probes asked for say nothing.
  void Reset();

  // Asks for a probe as soon as `sequence` is applied.
  void ProbeAt(uint64_t sequence);
  // Asks for a probe now, from each node up the chain.
  void ProbeUrgently();
  bool TakeUrgency() { return urgent_.exchange(false); }
  Wakeup& probe_wakeup() { return probe_wakeup_; }

 private:
  static constexpr int64_t kUnknownNs = INT64_MIN;

  struct Echo {
    uint64_t sequence;
    int64_t fresh_as_of_ns;
  };

  const AppliedState& applied_;
  const Clock& clock_;
  Wakeup probe_wakeup_;
  LiveHistogram inconsistency_window_;
  std::atomic<bool> urgent_ = false;
  std::atomic<int64_t> fresh_as_of_ns_ = kUnknownNs;  // Written under mutex_.

  mutable Mutex mutex_;
  std::deque<Echo> echoes_ ABSL_GUARDED_BY(mutex_);
  std::deque<uint64_t> probes_at_ ABSL_GUARDED_BY(mutex_);
  LogDistance unreceived_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lapse
