#pragma once

#include <cstddef>
#include <cstdint>

#include "replication/journal/journal.h"
#include "replication/snapshot/applied_state.h"
#include "replication/stream/fault_controls.h"
#include "replication/stream/lag.h"
#include "replication/stream/memory_shortage.h"
#include "replication/stream/message_relay.h"
#include "replication/stream/verifier.h"

namespace lapse {

// The only writer of a replica's store. It follows the replica's own log, as far as the fault
// controls allow. On a primary it is idle. Any thread may call it.
class Applier : public AppliedState {
 public:
  // `clock` is the one by which this node judges deadlines.
  Applier(Journal& journal, const Clock& clock)
      : AppliedState(journal.store(), journal.log(), journal.in_full_sync()),
        journal_(journal),
        clock_(clock) {}

  // Begins to follow. Requires: the store holds the whole log, which is written and not growing.
  void Start();
  // Applies all that has arrived, whatever the delay and the pause.
  absl::Status Drain();
  // Says that the store is about to be filled from the files again, before a new Start().
  void BeginReload();
  // Ends following. Requires: it is drained, and nothing more arrives.
  void Stop();

  // It bounds how long Pause() waits.
  static constexpr size_t kGroupsPerSlice = 2048;
  // Applies a little, and returns how long to wait for faults().wakeup() before the next call.
  absl::Duration RunSlice(size_t most_groups = kGroupsPerSlice);
  // While it is paused: applies up to `groups` that have arrived, and returns how many.
  absl::StatusOr<size_t> Step(size_t groups, const Replayer::Visitor& visit);
  absl::Status BeginFullSync(const v1::History& history, uint64_t sequence);
  absl::Status LoadChunk(const Frame& frame);
  // Why the log could not be applied. Only a full sync clears it.
  absl::Status error() const;

  // It lasts until a full sync begins, or following ends. The store stays as whole as it was.
  MemoryShortage& shortage() { return shortage_; }

  // It drives each of these, as the applied sequence advances.
  Lag& lag() { return lag_; }
  const Lag& lag() const { return lag_; }
  FaultControls& faults() { return faults_; }
  Verifier& verifier() { return verifier_; }
  MessageRelay& relay() { return relay_; }

 private:
  absl::StatusOr<size_t> Apply(uint64_t through, size_t groups, const Replayer::Visitor& visit)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(apply_mutex_);
  // Drops what waits for a sequence, since sequences are about to change their meaning.
  void Reset() ABSL_EXCLUSIVE_LOCKS_REQUIRED(apply_mutex_);
  void ReportProgress() ABSL_EXCLUSIVE_LOCKS_REQUIRED(apply_mutex_);

  Journal& journal_;
  const Clock& clock_;
  LogFiles::Reader unapplied_ ABSL_GUARDED_BY(apply_mutex_){log_.files()};
  absl::Status error_ ABSL_GUARDED_BY(state_mutex_);
  MemoryShortage shortage_{store().limit(), clock_};
  Lag lag_{*this, clock_};
  FaultControls faults_{lag_, clock_, apply_mutex_};
  Verifier verifier_;
  MessageRelay relay_{clock_};
};

}  // namespace lapse
