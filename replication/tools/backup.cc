#include "replication/tools/backup.h"

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "common/text.h"
#include "replication/format/frame_file.h"
#include "replication/format/manifest.h"
#include "replication/format/whole_file.h"
#include "replication/log/log_scan.h"
#include "replication/snapshot/snapshot_scan.h"

namespace lapse {
namespace {

constexpr int kMaxAttempts = 20;

absl::Status LockEmpty(Disk& target) {
  absl::Status found = ReadManifest(target).status();
  if (absl::IsNotFound(found)) return target.Lock();
  if (!found.ok() && !absl::IsDataLoss(found)) return found;
  return absl::AlreadyExistsError(
      absl::StrCat(target.path(), " already holds Lapse data: name a new or empty directory"));
}

// Once open, a file can be read even if compaction removes it. Returns the bytes copied.
absl::StatusOr<uint64_t> CopyListedFiles(Disk& source, const v1::Manifest& manifest, Disk& target) {
  std::vector<std::string> names;
  if (manifest.snapshot_number() != 0) {
    names.push_back(SnapshotFileName(manifest.snapshot_number()));
  }
  for (const v1::LogFile& log : manifest.log_files()) names.push_back(LogFileName(log.number()));
  std::vector<std::unique_ptr<File>> files;
  for (const std::string& name : names) {
    LAPSE_ASSIGN_OR_RETURN(std::unique_ptr<File> file, source.Open(name, Disk::Mode::kRead));
    files.push_back(std::move(file));
  }
  // A log file that is still growing ends up with a torn tail. The newest goes first, so that none
  // is ahead of the one before it.
  uint64_t bytes = 0;
  for (size_t i = files.size(); i-- > 0;) {
    LAPSE_ASSIGN_OR_RETURN(const uint64_t size, files[i]->Size());
    LAPSE_RETURN_IF_ERROR(CopyToFile(*files[i], 0, size, target, names[i]));
    bytes += size;
  }
  return bytes;
}

// It builds no store, which would compete with the node for memory.
absl::StatusOr<ScannedLog> Check(Disk& disk, const v1::Manifest& manifest) {
  const uint64_t first_sequence = manifest.log_files(0).start_sequence();
  LAPSE_ASSIGN_OR_RETURN(ScannedLog log, ScanLog(disk, manifest));
  const uint64_t last_sequence = log.end_sequence;
  if (manifest.snapshot_number() == 0) return log;
  const auto check_sequence = [&](const Frame& frame) {
    const uint64_t sequence = frame.header.sequence;
    if (first_sequence <= sequence && sequence <= last_sequence) return absl::OkStatus();
    return absl::DataLossError(absl::StrCat("the log does not reach record ", sequence));
  };
  LAPSE_RETURN_IF_ERROR(ScanSnapshot(disk, manifest.snapshot_number(), check_sequence).status());
  return log;
}

// Says that the whole copy is synced, so that later damage to its end is not taken for a torn tail.
absl::Status MarkSynced(Disk& disk, const v1::Manifest& manifest, const ScannedLog& log) {
  const std::string name = LogFileName(manifest.log_files().rbegin()->number());
  LAPSE_ASSIGN_OR_RETURN(const auto file, disk.Open(name, Disk::Mode::kWrite));
  LAPSE_RETURN_IF_ERROR(file->Truncate(log.last_end_offset));
  LAPSE_RETURN_IF_ERROR(
      file->WriteAt(log.last_end_offset, SyncMark(log.end_sequence, log.end_sequence)));
  return file->Sync();
}

// Aborted if the node got in the way.
absl::StatusOr<Backup> Attempt(Disk& source, Disk& target) {
  LAPSE_ASSIGN_OR_RETURN(const v1::Manifest manifest, ReadManifest(source));
  if (manifest.log_files().empty()) {
    return absl::FailedPreconditionError(source.path() + " holds no data yet");
  }
  const absl::StatusOr<uint64_t> bytes = CopyListedFiles(source, manifest, target);
  LAPSE_ASSIGN_OR_RETURN(const v1::Manifest later, ReadManifest(source));
  const bool file_was_dropped =
      absl::IsNotFound(bytes.status()) && later.SerializeAsString() != manifest.SerializeAsString();
  // Otherwise the records of a new epoch would pass for those of the one before it.
  if (file_was_dropped ||
      later.history().SerializeAsString() != manifest.history().SerializeAsString()) {
    return absl::AbortedError("the files in " + source.path() + " keep changing: try again");
  }
  LAPSE_RETURN_IF_ERROR(bytes.status());
  const absl::StatusOr<ScannedLog> log = Check(target, manifest);
  LAPSE_RETURN_IF_ERROR(
      WithContext(log.status(), "the copy of " + source.path() + " cannot be read"));
  // The copy keeps its version, so that one made before an upgrade can undo it.
  const uint32_t version = log->last_format_version;
  LAPSE_RETURN_IF_ERROR(version > 1 ? MarkSynced(target, manifest, *log) : absl::OkStatus());
  LAPSE_RETURN_IF_ERROR(WriteManifest(target, manifest, version));
  return Backup{log->end_sequence, *bytes};
}

void RemoveCopy(Disk& target) {
  target.Remove(kManifestName).IgnoreError();
  RemoveUnlistedFiles(target, {}).IgnoreError();
}

absl::Status CopyAsOnlyLog(const File& log, const v1::Manifest& manifest, Disk& target) {
  LAPSE_ASSIGN_OR_RETURN(const uint64_t bytes, log.Size());
  LAPSE_RETURN_IF_ERROR(
      CopyToFile(log, 0, bytes, target, LogFileName(manifest.log_files(0).number())));
  return WriteManifest(target, manifest);
}

// A start would take a damaged end for a torn tail, and cut it.
absl::Status CheckWholeLog(const File& log) {
  LAPSE_ASSIGN_OR_RETURN(FrameFileReader reader, FrameFileReader::Open(log, "log"));
  for (uint64_t sequence = 0;;) {
    LAPSE_ASSIGN_OR_RETURN(const std::optional<Frame> frame, reader.Next());
    if (!frame) return absl::OkStatus();
    if (frame->header.sequence != sequence) {
      return absl::FailedPreconditionError(
          absl::StrCat(log.path(), " lacks records ", sequence + 1, " to ", frame->header.sequence,
                       ", so it is not a node's whole data: read it with --dump-log"));
    }
    sequence = frame->header.end_sequence();
  }
}

}  // namespace

absl::Status Restore(const File& set_aside, Disk& target, uint64_t epoch_id, uint64_t hash_seed) {
  LAPSE_RETURN_IF_ERROR(CheckWholeLog(set_aside));
  LAPSE_RETURN_IF_ERROR(LockEmpty(target));
  v1::Manifest manifest;
  manifest.add_log_files()->set_number(1);
  manifest.mutable_history()->set_hash_seed(hash_seed);
  v1::Epoch& epoch = *manifest.mutable_history()->add_epochs();
  epoch.set_number(1);
  epoch.set_id(epoch_id);
  absl::Status copied = CopyAsOnlyLog(set_aside, manifest, target);
  if (!copied.ok()) RemoveCopy(target);
  return copied;
}

absl::StatusOr<Backup> BackUp(Disk& source, Disk& target) {
  LAPSE_RETURN_IF_ERROR(LockEmpty(target));
  for (int attempt = 1;; ++attempt) {
    absl::StatusOr<Backup> backup = Attempt(source, target);
    if (backup.ok()) return backup;
    RemoveCopy(target);
    if (!absl::IsAborted(backup.status()) || attempt == kMaxAttempts) return backup;
  }
}

}  // namespace lapse
