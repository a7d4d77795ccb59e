#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/byte_buffer.h"
#include "common/clock.h"
#include "common/mutex.h"
#include "common/wakeup.h"
#include "replication/journal/compaction.h"
#include "replication/journal/room_keeper.h"
#include "replication/snapshot/snapshot_writer.h"

namespace lapse {

// Keeps a node's files small, by replacing the older log with a snapshot. One
// thread calls RunSlice(), and any may call the rest.
class Compactor {
 public:
  // It begins by itself once the files exceed both `min_bytes` and a new snapshot by `percent`,
  // or sooner if the disk is tight.
  struct Settings {
    int64_t percent = 100;  // 0 means never.
    int64_t min_bytes = int64_t{64} << 20;
  };

  Compactor(Journal& journal, const AppliedState& applied, const Clock& clock)
      : journal_(journal), applied_(applied), clock_(clock) {}

  // Does a little, and returns how long to wait for wakeup() before the next call.
  absl::Duration RunSlice();
  Wakeup& wakeup() { return journal_.log().throttle().wakeup(); }

  void Configure(Settings settings);
  // Asks for one that begins after this call. It is over when State::ended reaches the result.
  uint64_t Request();

  struct State {
    bool running = false;
    bool requested = false;
    uint64_t ended = 0;
    uint64_t succeeded = 0;
    absl::Status last_status;
    absl::Duration last_duration;
    std::optional<int64_t> succeeded_at_unix_ms;
  };
  State state() const;

 private:
  bool IsDue(bool disk_is_tight) const;
  absl::Status Begin();
  // True once the snapshot is in force.
  absl::StatusOr<bool> Continue();
  void End(const absl::Status& status);

  Journal& journal_;
  const AppliedState& applied_;
  const Clock& clock_;
  RoomKeeper room_{journal_, applied_, clock_};

  std::optional<Compaction> compaction_;
  std::unique_ptr<SnapshotWriter> writer_;
  std::optional<uint64_t> first_sequence_;
  uint64_t written_hash_ = 0;
  ByteBuffer frames_;
  absl::Duration began_at_;
  absl::Duration idle_until_;
  absl::Duration backoff_;

  mutable Mutex mutex_;
  Settings settings_ ABSL_GUARDED_BY(mutex_);
  State state_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lapse
