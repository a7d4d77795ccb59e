#include "replication/journal/data_files.h"

#include <algorithm>
#include <utility>

#include "common/check.h"
#include "replication/format/manifest.h"

namespace lapse {

absl::Status DataFiles::Open() {
  LAPSE_RETURN_IF_ERROR(disk_.Lock());
  reserve_.Find();
  // A start writes several small files.
  if (disk_.FreeBytes().value_or(UINT64_MAX) < Reserve::kLeastBytes) reserve_.Resize(0);
  absl::StatusOr<v1::Manifest> manifest = ReadManifest(disk_);
  // An empty manifest comes before any other file, so that a missing one always means loss.
  if (absl::IsNotFound(manifest.status())) return WriteManifest(disk_, manifest_);
  LAPSE_RETURN_IF_ERROR(WithRemedy(manifest.status(), kRemedyForLostFiles));
  manifest_ = *std::move(manifest);
  if (!manifest_.copy().has_end_sequence() && !HasOwnIncarnation(disk_, manifest_)) {
    manifest_.clear_copy();
  }
  last_number_ = manifest_.snapshot_number();
  for (const v1::LogFile& file : manifest_.log_files()) {
    last_number_ = std::max(last_number_, file.number());
  }
  return absl::OkStatus();
}

absl::Status DataFiles::Commit(v1::Manifest manifest, std::optional<uint64_t> end_sequence) {
  const std::vector<uint64_t> ids = copy_ids_.all();
  manifest.clear_copy();
  for (const uint64_t id : ids) manifest.mutable_copy()->add_ids(id);
  if (end_sequence) manifest.mutable_copy()->set_end_sequence(*end_sequence);
  commit_failed_ = true;
  LAPSE_RETURN_IF_ERROR(WithReserve([&] {
    return ids.empty() || end_sequence ? WriteManifest(disk_, manifest)
                                       : WriteManifestWithIncarnation(disk_, manifest);
  }));
  commit_failed_ = false;
  manifest_ = std::move(manifest);
  return absl::OkStatus();
}

absl::Status DataFiles::WithReserve(absl::FunctionRef<absl::Status()> write) {
  absl::Status status = write();
  const uint64_t bytes = reserve_.bytes();
  if (!absl::IsResourceExhausted(status) || bytes == 0) return status;
  log_.WhileNotWriting([&](uint64_t /*unwritten_bytes*/) {
    reserve_.Resize(0);
    status = write();
    reserve_.Resize(std::min(bytes, Reserve::kLeastBytes));
  });
  return status;
}

absl::StatusOr<FrameFileWriter> DataFiles::CreateLogFile(v1::LogFile& listed) {
  listed.set_number(NextNumber());
  return FrameFileWriter::Create(disk_, LogFileName(listed.number()), "log", /*sync=*/true);
}

absl::Status DataFiles::RestartLog(uint64_t sequence) {
  v1::Manifest manifest;
  v1::LogFile& listed = *manifest.add_log_files();
  listed.set_start_sequence(sequence);
  LAPSE_ASSIGN_OR_RETURN(const FrameFileWriter writer, CreateLogFile(listed));
  log_.Restart(sequence, writer.file(), writer.size());
  manifest_ = std::move(manifest);
  return NoteSnapshot(0, sequence);
}

// The new file is listed before it is used, so that writes need not wait for the disk.
absl::Status DataFiles::Rotate() {
  LAPSE_RETURN_IF_ERROR(ConfirmRotation());
  if (manifest_.log_files().rbegin()->start_sequence() == log_.files().end().sequence) {
    return absl::OkStatus();
  }
  if (commit_failed_) {
    // Or each failed attempt would leave a file.
    LAPSE_RETURN_IF_ERROR(Commit(manifest_));
    LAPSE_RETURN_IF_ERROR(RemoveUnlistedFiles(disk_, manifest_));
  }
  v1::Manifest manifest = manifest_;
  v1::LogFile& listed = *manifest.add_log_files();
  listed.set_unconfirmed(true);
  LAPSE_ASSIGN_OR_RETURN(const FrameFileWriter writer, CreateLogFile(listed));
  LAPSE_RETURN_IF_ERROR(Commit(std::move(manifest)));
  const LogPlace start = log_.SwitchTo(writer.file(), writer.size());
  manifest_.mutable_log_files()->rbegin()->set_start_sequence(start.sequence);
  return ConfirmRotation();
}

absl::Status DataFiles::ConfirmRotation() {
  if (!manifest_.log_files().rbegin()->unconfirmed()) return absl::OkStatus();
  LAPSE_RETURN_IF_ERROR(log_.SyncWritten());
  v1::Manifest manifest = manifest_;
  manifest.mutable_log_files()->rbegin()->set_unconfirmed(false);
  return Commit(std::move(manifest));
}

absl::Status DataFiles::DropOldLogs() {
  return Trim({.bytes = manifest_.keeps_backlog() ? log_.backlog_bytes() : 0});
}

absl::Status DataFiles::ShrinkBacklog(uint64_t bytes, absl::Duration moved_since) {
  // The file before an unconfirmed one says where that one starts.
  if (manifest_.log_files().rbegin()->unconfirmed()) return ConfirmRotation();
  return Trim({.bytes = bytes, .moved_since = moved_since, .unread = true});
}

absl::Status DataFiles::DropFilesInForce() {
  LAPSE_RETURN_IF_ERROR(WithReserve([&] { return WriteManifest(disk_, {}); }));
  return RemoveUnlistedFiles(disk_, manifest_);
}

absl::Status DataFiles::Trim(LogFiles::Keep keep) {
  LogFiles& files = log_.files();
  keep.from_byte = replay_from_byte_;
  files.Trim(keep);
  const int dropped = manifest_.log_files_size() - static_cast<int>(files.count());
  if (dropped <= 0) return absl::OkStatus();
  v1::Manifest manifest = manifest_;
  manifest.mutable_log_files()->DeleteSubrange(0, dropped);
  LAPSE_RETURN_IF_ERROR(Commit(std::move(manifest)));
  return RemoveUnlistedFiles(disk_, manifest_);
}

absl::Status DataFiles::Tidy(uint64_t most_file_bytes) {
  LAPSE_RETURN_IF_ERROR(ConfirmRotation());
  // Files grow with the log, which keeps them few.
  constexpr uint64_t kGrowthShare = 4;
  const uint64_t log_bytes = log_.files().end().byte - replay_from_byte_;
  const uint64_t file_bytes = std::max(log_.file_bytes(), log_bytes / kGrowthShare);
  if (log_.files().tail().offset >= std::min(file_bytes, most_file_bytes)) {
    // On a full disk it fails, and what follows is then needed most.
    if (absl::Status rotated = Rotate(); !rotated.ok() && !absl::IsResourceExhausted(rotated)) {
      return rotated;
    }
  }
  return DropOldLogs();
}

absl::Status DataFiles::NoteSnapshot(uint64_t bytes, uint64_t first_sequence) {
  LAPSE_ASSIGN_OR_RETURN(const LogFiles::Found found, log_.files().FindAfter(first_sequence));
  snapshot_bytes_ = bytes;
  replay_from_byte_ = found.place.byte;
  return absl::OkStatus();
}

}  // namespace lapse
