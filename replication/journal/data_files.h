#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/mutex.h"
#include "replication/format/frame_file.h"
#include "replication/in_sync/copy_ids.h"
#include "replication/journal/reserve.h"
#include "replication/log/log.h"

namespace lapse {

// The manifest and the files that it lists. The caller holds mutex() for the whole of a change.
class DataFiles {
 public:
  DataFiles(Disk& disk, Log& log, const CopyIds& copy_ids)
      : disk_(disk), log_(log), copy_ids_(copy_ids) {}

  Mutex& mutex() const ABSL_LOCK_RETURNED(mutex_) { return mutex_; }
  // Locks the directory and reads the manifest.
  absl::Status Open() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // During a full sync, the one that will be written at its end.
  v1::Manifest& manifest() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return manifest_; }
  // Writes `manifest` and makes it the current one. `end_sequence` is set at a clean stop.
  absl::Status Commit(v1::Manifest manifest, std::optional<uint64_t> end_sequence = std::nullopt)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Whether the last commit failed, so that the disk may hold that manifest and not the current.
  bool commit_failed() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return commit_failed_; }

  uint64_t NextNumber() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return ++last_number_; }
  // Sets the number in `listed`.
  absl::StatusOr<FrameFileWriter> CreateLogFile(v1::LogFile& listed)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Restarts the log in a new file, which the manifest then lists alone.
  absl::Status RestartLog(uint64_t sequence) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Continues the log in a new file, unless the last one is empty.
  absl::Status Rotate() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status DropOldLogs() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Ends the log's file if it is long, and removes the files that nothing needs.
  absl::Status Tidy(uint64_t most_file_bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Cuts the log to `bytes`, but for what a start needs, and the senders that moved since then.
  absl::Status ShrinkBacklog(uint64_t bytes, absl::Duration moved_since)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // During a full sync: puts an empty manifest in force, and removes the files of the last one.
  absl::Status DropFilesInForce() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  void ResizeReserve(uint64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    reserve_.Resize(bytes);
  }
  uint64_t reserve_bytes() const { return reserve_.bytes(); }

  absl::Status NoteSnapshot(uint64_t bytes, uint64_t first_sequence);
  // A start would read the snapshot, and the log after replay_from_byte().
  uint64_t snapshot_bytes() const { return snapshot_bytes_; }
  uint64_t replay_from_byte() const { return replay_from_byte_; }

  Disk& disk() { return disk_; }
  Log& log() { return log_; }

 private:
  absl::Status ConfirmRotation() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Trim(LogFiles::Keep keep) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Runs `write`, and if the disk is full, again with the reserve's room.
  absl::Status WithReserve(absl::FunctionRef<absl::Status()> write)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Disk& disk_;
  Log& log_;
  const CopyIds& copy_ids_;
  std::atomic<uint64_t> snapshot_bytes_ = 0;
  std::atomic<uint64_t> replay_from_byte_ = 0;

  mutable Mutex mutex_;
  Reserve reserve_{disk_};  // It is changed only under the mutex.
  v1::Manifest manifest_ ABSL_GUARDED_BY(mutex_);
  uint64_t last_number_ ABSL_GUARDED_BY(mutex_) = 0;
  bool commit_failed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace lapse
