#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/clock.h"
#include "common/wakeup.h"
#include "lapse/v1/log.pb.h"
#include "replication/delay_line.h"
#include "replication/journal.h"
#include "replication/replayer.h"

namespace lapse {

// The only writer of a replica's store. It follows the replica's own log, as
// far as the delay and the fault controls allow. Any thread may call it.
class Applier {
 public:
  Applier(Journal& journal, const Clock& clock)
      : journal_(journal), clock_(clock), replayer_(journal.store(), journal.log().files()) {}

  // Call once the journal is loaded.
  void Start();

  // Applies a little, and returns how long to wait for wakeup() before the next call.
  absl::Duration RunSlice();
  Wakeup& wakeup() { return wakeup_; }

  // These three are for the Receiver.
  absl::Status BeginSync(const v1::History& history, uint64_t sequence);
  absl::Status LoadChunk(const Frame& frame);
  void OnArrival(uint64_t sequence, std::optional<absl::Duration> probe_sent_at);

  void SetDelay(absl::Duration delay);
  // Once this returns, nothing is applied but by Step().
  void Pause();
  void Resume();
  // Applies up to `groups` that have arrived, whatever the delay, and returns how many.
  absl::StatusOr<size_t> Step(size_t groups, const Replayer::Visitor& visit);

  // While true, the store is not whole and must not be read.
  bool loading() const { return replayer_.loading(); }
  uint64_t applied_sequence() const { return replayer_.applied_sequence(); }

  struct State {
    bool paused = false;
    absl::Duration delay;
    // An upper bound on how far behind the primary it is. Empty if that is unknown.
    std::optional<absl::Duration> lag;
    // Why the log could not be applied. Only a full sync mends that.
    absl::Status error;
  };
  State state() const;

 private:
  absl::StatusOr<size_t> Apply(uint64_t through, size_t groups, const Replayer::Visitor& visit);

  Journal& journal_;
  const Clock& clock_;
  Wakeup wakeup_;

  std::mutex apply_mutex_;  // Held while applying, and taken before state_mutex_.
  Replayer replayer_;

  mutable std::mutex state_mutex_;  // Guards the rest, and is held only briefly.
  DelayLine delay_line_;
  bool paused_ = false;
  absl::Status error_;
};

}  // namespace lapse
