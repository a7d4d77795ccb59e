#include "replication/journal/compaction.h"

#include <utility>

#include "common/check.h"
#include "replication/format/manifest.h"

namespace lapse {

absl::StatusOr<Compaction> BeginCompaction(Journal& journal) {
  DataFiles& files = journal.data_files();
  Log& log = journal.log();
  const MutexLock lock(files.mutex());
  if (!journal.whole()) return absl::UnavailableError("the node has no whole data to write");
  std::optional<v1::LogFile> fresh_log;
  if (log.sync_failed()) {
    LAPSE_ASSIGN_OR_RETURN(const FrameFileWriter writer, files.CreateLogFile(fresh_log.emplace()));
    fresh_log->set_start_sequence(log.SwitchTo(writer.file(), writer.size()).sequence);
  } else {
    LAPSE_RETURN_IF_ERROR(log.Flush());
    LAPSE_RETURN_IF_ERROR(files.Rotate());
  }
  const uint64_t number = files.NextNumber();
  LAPSE_ASSIGN_OR_RETURN(
      FrameFileWriter file,
      FrameFileWriter::Create(journal.disk(), SnapshotFileName(number), "snapshot"));
  return Compaction{std::move(file), number, journal.full_syncs_begun(), 0, std::move(fresh_log)};
}

absl::Status FinishCompaction(Journal& journal, Compaction& compaction, uint64_t first_sequence) {
  DataFiles& files = journal.data_files();
  Log& log = journal.log();
  absl::Status synced = compaction.file.Sync();
  MutexLock lock(files.mutex());
  if (compaction.full_syncs_begun != journal.full_syncs_begun()) {
    synced = absl::AbortedError("a full sync replaced the data");
  }
  // The snapshot cannot be read without the log up to its last chunk.
  if (synced.ok()) synced = compaction.fresh_log ? log.Flush() : log.Sync();
  const LogPlace end = log.files().end();
  if (synced.ok() && compaction.fresh_log) synced = log.files().tail().file->Sync();
  if (!synced.ok()) {
    lock.unlock();
    AbandonCompaction(journal, compaction);
    return synced;
  }

  v1::Manifest manifest = files.manifest();
  manifest.set_snapshot_number(compaction.number);
  manifest.set_snapshot_memory_bytes(static_cast<uint64_t>(compaction.memory_bytes));
  journal.snapshot_size().Learn(compaction.file.size(), manifest.snapshot_memory_bytes());
  if (compaction.fresh_log) {
    manifest.clear_log_files();
    *manifest.add_log_files() = *compaction.fresh_log;
  }
  // If this fails, either manifest may be in force, so every file stays.
  LAPSE_RETURN_IF_ERROR(files.Commit(std::move(manifest)));
  if (compaction.fresh_log) {
    log.files().DropAllButLast();
    log.ClearSyncFailure(end);
  }
  LAPSE_RETURN_IF_ERROR(files.NoteSnapshot(compaction.file.size(), first_sequence));
  LAPSE_RETURN_IF_ERROR(files.DropOldLogs());
  return RemoveUnlistedFiles(journal.disk(), files.manifest());
}

void AbandonCompaction(Journal& journal, const Compaction& compaction) {
  // If it cannot be removed now, the next compaction or start does that.
  journal.disk().Remove(SnapshotFileName(compaction.number)).IgnoreError();
}

}  // namespace lapse
