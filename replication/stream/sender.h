#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/clock.h"
#include "common/mutex.h"
#include "common/wakeup.h"
#include "lapse/v1/replication.pb.h"
#include "replication/journal/journal.h"
#include "replication/snapshot/snapshot_writer.h"
#include "replication/stream/applier.h"
#include "replication/stream/digest.h"
#include "replication/stream/message_relay.h"
#include "replication/stream/spool.h"
#include "replication/stream/sync_room.h"

namespace lapse {

// The upper end of one replica's stream, on a primary or on another replica. It is
// a cursor into the log, so a slow replica costs no memory but for published messages. One
// thread calls Begin() and Next().
class Sender {
 public:
  static constexpr size_t kPieceBytes = size_t{1} << 20;

  // `clock` is the one by which this node judges deadlines.
  Sender(Journal& journal, Applier& applier, const Clock& clock, uint64_t node_id);

  // Chooses between resuming and a full sync, and returns the first response.
  absl::StatusOr<v1::FollowResponse> Begin(const v1::Hello& hello);
  // What to send before the error if that fails, so that a cycle can be found.
  v1::FollowResponse ChainResponse() const;
  // Fills `response`, or returns false if there is nothing to send until wakeup().
  absl::StatusOr<bool> Next(v1::FollowResponse& response);
  Wakeup& wakeup() { return wakeup_; }
  // Comes when a client waits for the replica, so that nothing should be held back.
  Wakeup& hurry() { return hurry_; }

  // Any thread may call these.
  void OnProbe(const v1::Probe& probe);
  void OnReceipt(const v1::Receipt& receipt, std::optional<absl::Duration> asked_at = {});
  // Whether the replica has yet to confirm records that an election could count.
  bool AwaitsReceipt() const;
  // Whether the replica has said that it applied `sequence`. If not, it is asked to once it has.
  bool Confirm(uint64_t sequence);
  struct Progress {
    bool loading = true;
    uint64_t applied_sequence = 0;
    // The age of the oldest record that the replica has not reported as applied.
    absl::Duration lag;
    LogDistance unapplied;
    absl::Duration silence;
  };
  Progress progress() const;
  // Whether the replica has loaded, and is neither silent nor behind for longer. It does no I/O.
  bool KeepsUp(absl::Duration max_lag) const;
  // The time since the last probe.
  absl::Duration silence() const;
  // How long a full sync has kept the log from being trimmed, with no call of Next().
  absl::Duration stall() const;
  // Counts the replica as loading until its next probe.
  void CountAsLoading();

 private:
  // Something that may be sent only after the records up to `sequence`.
  struct Barrier {
    uint64_t sequence = 0;
    std::optional<uint64_t> byte;  // Known once they may be sent.
  };
  struct PendingEcho {
    v1::Echo echo;
    Barrier barrier;
  };
  struct FullSync {
    FullSync(Journal& journal, Applier& applier) : writer(applier), spool(journal.disk()) {}

    SnapshotWriter writer;
    Spool spool;
    Barrier barrier;
    bool writes_ahead = false;
  };

  absl::Status CheckHello(const v1::Hello& hello, const v1::History& history) const;
  void AskForPromise(v1::FollowResponse& response) const;
  absl::Status Fill(v1::FollowResponse& response);
  bool Passed(Barrier& barrier) const;
  void WriteSnapshot();
  void NoteOldestUnapplied(uint64_t applied_sequence);
  absl::Duration AgeOf(int64_t unix_ms) const;
  std::optional<LogFiles::Found> FindOldestAfter(uint64_t sequence) const;
  absl::Status AddLog(uint64_t limit_byte, v1::FollowResponse& response);
  void AddDigests(v1::FollowResponse& response);
  void AddUnsent(v1::FollowResponse& response) const;
  void AddMessages(v1::FollowResponse& response);

  Journal& journal_;
  Applier& applier_;
  Log& log_;
  const Clock& clock_;
  const uint64_t node_id_;
  const uint64_t lineage_version_;
  Wakeup wakeup_;
  Wakeup hurry_;
  uint64_t replica_id_ = 0;           // Set by Begin().
  uint64_t needed_memory_bytes_ = 0;  // Set if Begin() refused the replica for want of them.
  uint64_t sent_byte_ = 0;
  std::atomic<uint64_t> received_sequence_ = UINT64_MAX;  // Until the first receipt.
  std::atomic<bool> promise_due_ = false;

  MessageRelay::Reader messages_{applier_.relay(), wakeup_};
  // The stream is cut anywhere, so what it has passed is known only at the ends that were noted.
  LogPlace noted_end_;
  uint64_t sent_sequence_ = 0;

  std::unique_ptr<FullSync> full_sync_;
  // It keeps the log from the start of a full sync until the replica is within the backlog.
  LogFiles::Reader reader_{log_.files(), &wakeup_};
  std::optional<uint64_t> most_bytes_behind_;
  std::optional<SyncPacer> pacer_;  // For as long as `reader_` keeps the log.

  DigestCursor digests_;

  mutable Mutex mutex_;
  std::deque<PendingEcho> echoes_ ABSL_GUARDED_BY(mutex_);
  std::optional<v1::DigestRequest> digest_request_ ABSL_GUARDED_BY(mutex_);
  uint64_t confirm_sequence_ ABSL_GUARDED_BY(mutex_) = 0;
  bool must_ask_ ABSL_GUARDED_BY(mutex_) = false;
  bool loading_ ABSL_GUARDED_BY(mutex_) = true;
  uint64_t applied_sequence_ ABSL_GUARDED_BY(mutex_) = 0;
  // When the oldest record that the replica has not applied was logged, as of its last probe.
  std::optional<int64_t> unapplied_unix_ms_ ABSL_GUARDED_BY(mutex_);
  absl::Duration heard_at_ ABSL_GUARDED_BY(mutex_);
  std::optional<absl::Duration> moved_at_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lapse
