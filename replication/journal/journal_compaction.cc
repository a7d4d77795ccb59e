// The parts of Journal that replace and remove files while the log is in use.

#include <algorithm>
#include <utility>

#include "common/check.h"
#include "replication/format/manifest.h"
#include "replication/journal/journal.h"

namespace lapse {

absl::StatusOr<Journal::Compaction> Journal::BeginCompaction() {
  const MutexLock lock(mutex_);
  if (!whole()) return absl::UnavailableError("the node has no whole data to write");
  std::optional<v1::LogFile> fresh_log;
  if (log_.sync_failed()) {
    LAPSE_ASSIGN_OR_RETURN(const FrameFileWriter writer, CreateLogFile());
    fresh_log.emplace().set_number(last_file_number_);
    fresh_log->set_start_sequence(log_.SwitchTo(writer.file(), writer.size()).sequence);
  } else {
    LAPSE_RETURN_IF_ERROR(log_.Flush());
    LAPSE_RETURN_IF_ERROR(Rotate());
  }
  const uint64_t number = ++last_file_number_;
  LAPSE_ASSIGN_OR_RETURN(FrameFileWriter file,
                         FrameFileWriter::Create(disk_, SnapshotFileName(number), "snapshot"));
  return Compaction{std::move(file), number, syncs_, std::move(fresh_log)};
}

absl::Status Journal::FinishCompaction(Compaction& compaction, uint64_t first_sequence) {
  absl::Status synced = compaction.file.Sync();
  MutexLock lock(mutex_);
  if (Outdates(compaction)) synced = absl::AbortedError("a full sync replaced the data");
  // The snapshot cannot be read without the log up to its last chunk.
  if (synced.ok()) synced = compaction.fresh_log ? log_.Flush() : log_.Sync();
  const LogPlace end = log_.files().end();
  if (synced.ok() && compaction.fresh_log) synced = log_.files().tail().file->Sync();
  if (!synced.ok()) {
    lock.unlock();
    AbandonCompaction(compaction);
    return synced;
  }

  v1::Manifest manifest = manifest_;
  manifest.set_snapshot_number(compaction.number);
  if (compaction.fresh_log) {
    manifest.clear_log_files();
    *manifest.add_log_files() = *compaction.fresh_log;
  }
  // If this fails, either manifest may be in force, so every file stays.
  LAPSE_RETURN_IF_ERROR(Commit(std::move(manifest)));
  if (compaction.fresh_log) {
    log_.files().DropAllButLast();
    log_.ForgiveSyncFailure(end);
  }
  LAPSE_RETURN_IF_ERROR(NoteSnapshot(compaction.file.size(), first_sequence));
  LAPSE_RETURN_IF_ERROR(DropOldLogs());
  return RemoveUnlistedFiles(disk_, manifest_);
}

void Journal::AbandonCompaction(const Compaction& compaction) {
  // If it cannot be removed now, the next compaction or start does that.
  disk_.Remove(SnapshotFileName(compaction.number)).IgnoreError();
}

absl::Status Journal::TidyFiles() {
  const MutexLock lock(mutex_);
  if (!durable_ || !whole() || log_.failing()) return absl::OkStatus();
  LAPSE_RETURN_IF_ERROR(ConfirmRotation());
  // Files grow with the log, which keeps them few.
  constexpr uint64_t kGrowthShare = 4;
  const uint64_t log_bytes = log_.files().end().byte - replay_from_byte_;
  if (log_.files().tail().offset >= std::max(log_.file_bytes(), log_bytes / kGrowthShare)) {
    LAPSE_RETURN_IF_ERROR(Rotate());
  }
  return DropOldLogs();
}

// The new file is listed before it is used, so that writes need not wait for the disk.
absl::Status Journal::Rotate() {
  LAPSE_RETURN_IF_ERROR(ConfirmRotation());
  if (manifest_.log_files().rbegin()->start_sequence() == log_.files().end().sequence) {
    return absl::OkStatus();
  }
  if (manifest_in_doubt_) {
    // Or each failed attempt would leave a file.
    LAPSE_RETURN_IF_ERROR(Commit(manifest_));
    LAPSE_RETURN_IF_ERROR(RemoveUnlistedFiles(disk_, manifest_));
  }
  LAPSE_ASSIGN_OR_RETURN(const FrameFileWriter writer, CreateLogFile());
  v1::Manifest manifest = manifest_;
  v1::LogFile& listed = *manifest.add_log_files();
  listed.set_number(last_file_number_);
  listed.set_unconfirmed(true);
  LAPSE_RETURN_IF_ERROR(Commit(std::move(manifest)));
  const LogPlace start = log_.SwitchTo(writer.file(), writer.size());
  manifest_.mutable_log_files()->rbegin()->set_start_sequence(start.sequence);
  return ConfirmRotation();
}

absl::Status Journal::ConfirmRotation() {
  if (!manifest_.log_files().rbegin()->unconfirmed()) return absl::OkStatus();
  LAPSE_RETURN_IF_ERROR(log_.SyncWritten());
  v1::Manifest manifest = manifest_;
  manifest.mutable_log_files()->rbegin()->set_unconfirmed(false);
  return Commit(std::move(manifest));
}

absl::Status Journal::DropOldLogs() {
  LogFiles& files = log_.files();
  files.Trim(manifest_.keeps_backlog() ? log_.backlog_bytes() : 0, replay_from_byte_);
  const int dropped = manifest_.log_files_size() - static_cast<int>(files.count());
  if (dropped <= 0) return absl::OkStatus();
  v1::Manifest manifest = manifest_;
  manifest.mutable_log_files()->DeleteSubrange(0, dropped);
  LAPSE_RETURN_IF_ERROR(Commit(std::move(manifest)));
  return RemoveUnlistedFiles(disk_, manifest_);
}

}  // namespace lapse
