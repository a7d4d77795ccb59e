#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/byte_buffer.h"
#include "common/clock.h"
#include "common/wakeup.h"
#include "lapse/v1/replication.pb.h"
#include "replication/journal.h"
#include "replication/snapshot_writer.h"

namespace lapse {

// The primary's end of one replica's stream. It is a cursor into the log, so a
// slow replica costs no memory. One thread calls Begin() and Next().
class Sender {
 public:
  static constexpr size_t kPieceBytes = size_t{1} << 20;

  Sender(Journal& journal, const Clock& clock);
  Sender(const Sender&) = delete;
  Sender& operator=(const Sender&) = delete;
  ~Sender();

  // Chooses between resuming and a full sync, and returns the first response.
  absl::StatusOr<v1::FollowResponse> Begin(const v1::Hello& hello);
  // Fills `response`, or returns false if there is nothing to send until wakeup().
  absl::StatusOr<bool> Next(v1::FollowResponse& response);
  Wakeup& wakeup() { return wakeup_; }

  // Any thread may call these.
  void OnProbe(const v1::Probe& probe);
  struct Progress {
    bool loading = true;
    uint64_t applied_sequence = 0;
    // The age of the oldest record that the replica has not reported as applied.
    absl::Duration lag;
    absl::Duration silence;
  };
  Progress progress() const;
  // The time since the last probe.
  absl::Duration silence() const;

 private:
  // Something that may be sent only after the records up to `sequence`.
  struct Barrier {
    uint64_t sequence = 0;
    std::optional<uint64_t> byte;  // Known once they have been written.
  };
  struct PendingEcho {
    int64_t sent_at_ns;
    Barrier barrier;
  };

  bool Passed(Barrier& barrier) const;
  absl::Status AddLog(uint64_t limit_byte, v1::FollowResponse& response);
  void AddSnapshot(v1::FollowResponse& response);

  Journal& journal_;
  Log& log_;
  const Clock& clock_;
  Wakeup wakeup_;
  uint64_t sent_byte_ = 0;

  std::unique_ptr<SnapshotWriter> snapshot_;  // Null unless a full sync is being sent.
  ByteBuffer chunks_;
  Barrier chunks_barrier_;

  mutable std::mutex mutex_;  // Guards the rest.
  std::deque<PendingEcho> echoes_;
  bool loading_ = true;
  uint64_t applied_sequence_ = 0;
  absl::Duration heard_at_;
};

}  // namespace lapse
