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
#include "replication/journal/journal.h"
#include "replication/snapshot/snapshot_writer.h"
#include "replication/stream/applier.h"

namespace lapse {

// Keeps a node's files small, by replacing the older log with a snapshot. One
// thread calls RunSlice(), and any may call the rest.
class Compactor {
 public:
  // It begins by itself once the files exceed both `min_bytes` and the data by `percent`.
  struct Settings {
    int64_t percent = 100;  // 0 means never.
    int64_t min_bytes = int64_t{64} << 20;
  };

  Compactor(Journal& journal, const Applier& applier, const Clock& clock)
      : journal_(journal), applier_(applier), clock_(clock) {}

  // Does a little, and returns how long to wait for wakeup() before the next call.
  absl::Duration RunSlice();
  Wakeup& wakeup() { return wakeup_; }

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
  bool IsDue() const;
  absl::Status Begin();
  // True once the snapshot is in force.
  absl::StatusOr<bool> Continue();
  void End(const absl::Status& status);

  Journal& journal_;
  const Applier& applier_;
  const Clock& clock_;
  Wakeup wakeup_;

  std::optional<Journal::Compaction> compaction_;
  std::unique_ptr<SnapshotWriter> writer_;
  std::optional<uint64_t> first_sequence_;
  ByteBuffer frames_;
  absl::Duration began_at_;
  absl::Duration rest_until_;
  absl::Duration rest_after_failure_;
  absl::Status tidy_error_;

  mutable Mutex mutex_;  // Guards the rest.
  Settings settings_;
  State state_;
};

}  // namespace lapse
