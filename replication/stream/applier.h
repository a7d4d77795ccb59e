#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/clock.h"
#include "common/histogram.h"
#include "common/mutex.h"
#include "common/wakeup.h"
#include "lapse/v1/log.pb.h"
#include "replication/journal/journal.h"
#include "replication/snapshot/replayer.h"
#include "replication/stream/delay_line.h"
#include "replication/stream/message_relay.h"
#include "replication/stream/verifier.h"

namespace lapse {

// The part of a log that a replica has yet to apply.
struct Backlog {
  uint64_t records = 0;
  uint64_t bytes = 0;
};

// The only writer of a replica's store. It follows the replica's own log, as
// far as the delay and the fault controls allow. On a primary it is idle, and
// says that all of the log is applied. Any thread may call it.
class Applier {
 public:
  // `clock` is the one by which this node judges deadlines.
  Applier(Journal& journal, const Clock& clock)
      : journal_(journal),
        clock_(clock),
        replayer_(journal.store(), journal.log().files()),
        unapplied_(journal.log().files()) {}

  // Begins to follow. Requires: the store holds the whole log, which is written and not growing.
  void Start();
  // Applies all that has arrived, whatever the delay and the pause.
  absl::Status Drain();
  // Says that the store is about to be filled from the files again, before a new Start().
  void BeginReload();
  // Ends following. Requires: it is drained, and nothing more arrives.
  void Stop();
  bool following() const { return following_.load(std::memory_order_acquire); }

  // Applies a little, and returns how long to wait for wakeup() before the next call.
  absl::Duration RunSlice();
  Wakeup& wakeup() { return wakeup_; }

  // These five are for the Receiver.
  absl::Status BeginSync(const v1::History& history, uint64_t sequence);
  absl::Status LoadChunk(const Frame& frame);
  void OnArrival(uint64_t sequence, std::optional<absl::Duration> fresh_as_of);
  // Says how much of the primary's log has yet to arrive.
  void NoteUnreceived(Backlog backlog);
  // Asks for a probe as soon as `sequence` is applied.
  void ProbeAt(uint64_t sequence);

  // Asks for a probe now, from each node up the chain.
  void ProbeUrgently();
  bool TakeUrgency() { return urgent_.exchange(false); }
  Wakeup& probe_wakeup() { return probe_wakeup_; }
  // For a new primary, of which the old echoes say nothing.
  void ForgetFreshness();

  void SetDelay(absl::Duration delay);
  // Once this returns, nothing is applied but by Step().
  void Pause();
  void Resume();
  // Applies up to `groups` that have arrived, whatever the delay, and returns how many.
  absl::StatusOr<size_t> Step(size_t groups, const Replayer::Visitor& visit);

  // While true, the store must not be read: it is not whole, or a restart would not bring it back.
  bool loading() const { return replayer_.loading() || journal_.syncing(); }
  // The end of what reads can see. Under a stripe's lock it is exact for that stripe.
  uint64_t applied_sequence() const {
    return following() ? replayer_.applied_sequence() : journal_.log().last_sequence();
  }
  // The end of the frames that may be passed on to other replicas.
  LogPlace passable() const;
  // The store holds all that the primary had at this monotonic time. Empty if that is unknown.
  std::optional<absl::Duration> fresh_as_of() const;

  struct State {
    bool paused = false;
    absl::Duration delay;
    // An upper bound on how far behind the primary it is. Empty if that is unknown.
    std::optional<absl::Duration> lag;
    // Why the log could not be applied. Only a full sync mends that.
    absl::Status error;
  };
  State state() const;
  // Of the primary's log, as of the last that was heard. Empty on a primary.
  Backlog backlog() const;
  // From a key's deadline to applying its DEL.
  Histogram inconsistency_window() const { return inconsistency_window_.Read(); }

  Verifier& verifier() { return verifier_; }
  MessageRelay& relay() { return relay_; }

 private:
  static constexpr int64_t kUnknownNs = INT64_MIN;

  // These two require apply_mutex_.
  absl::StatusOr<size_t> Apply(uint64_t through, size_t groups, const Replayer::Visitor& visit);
  void Announce();

  Journal& journal_;
  const Clock& clock_;
  Wakeup wakeup_;
  Wakeup probe_wakeup_;
  Verifier verifier_;
  MessageRelay relay_;
  std::atomic<bool> following_ = false;
  std::atomic<bool> urgent_ = false;
  std::atomic<int64_t> fresh_as_of_ns_ = kUnknownNs;  // Written under state_mutex_.

  Mutex apply_mutex_;  // Held while applying, and taken before state_mutex_.
  Replayer replayer_;
  LogFiles::Hold unapplied_;
  LiveHistogram inconsistency_window_;

  mutable Mutex state_mutex_;  // Guards the rest, and is held only briefly.
  DelayLine delay_line_;
  LogPlace applied_frames_;
  Backlog unreceived_;
  std::deque<uint64_t> probes_at_;
  bool paused_ = false;
  absl::Status error_;
};

}  // namespace lapse
