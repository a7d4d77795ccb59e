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
#include "replication/snapshot/applied_state.h"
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
class Applier : public AppliedState {
 public:
  // `clock` is the one by which this node judges deadlines.
  Applier(Journal& journal, const Clock& clock)
      : AppliedState(journal.store(), journal.log(), journal.syncing()),
        journal_(journal),
        clock_(clock),
        unapplied_(log_.files()) {}

  // Begins to follow. Requires: the store holds the whole log, which is written and not growing.
  void Start();
  // Applies all that has arrived, whatever the delay and the pause.
  absl::Status Drain();
  // Says that the store is about to be filled from the files again, before a new Start().
  void BeginReload();
  // Ends following. Requires: it is drained, and nothing more arrives.
  void Stop();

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
  std::atomic<bool> urgent_ = false;
  std::atomic<int64_t> fresh_as_of_ns_ = kUnknownNs;  // Written under state_mutex_.

  Mutex apply_mutex_;  // Held while applying, and taken before state_mutex_.
  LogFiles::Hold unapplied_;
  LiveHistogram inconsistency_window_;

  DelayLine delay_line_;
  Backlog unreceived_;
  std::deque<uint64_t> probes_at_;
  bool paused_ = false;
  absl::Status error_;
};

}  // namespace lapse
