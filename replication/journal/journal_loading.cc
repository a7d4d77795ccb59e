// The parts of Journal that read its files back.

#include <spdlog/spdlog.h>

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "common/text.h"
#include "replication/format/manifest.h"
#include "replication/journal/journal.h"
#include "replication/journal/torn_tail.h"
#include "replication/log/log_scan.h"
#include "replication/snapshot/replayer.h"
#include "replication/snapshot/snapshot_scan.h"

namespace lapse {
namespace {

constexpr size_t kGroupsBetweenStopChecks = 10'000;

absl::Status Stopped(const std::stop_token& stop) {
  return stop.stop_requested() ? absl::CancelledError("stopped while loading") : absl::OkStatus();
}

absl::Status WithRepairHint(const absl::Status& status, const Disk& disk) {
  return WithRemedy(status, absl::StrCat("lapsed --repair-log ", disk.path(),
                                         " keeps a copy, drops what is damaged, and says what"));
}

// The file and offset of `place`, for a person.
std::string Locate(LogPlace place, const LogFiles& files, const v1::Manifest& manifest,
                   const Disk& disk) {
  const v1::LogFile* holder = &manifest.log_files(0);
  for (const v1::LogFile& log : manifest.log_files()) {
    if (log.start_sequence() <= place.sequence) holder = &log;
  }
  std::string path = absl::StrCat(disk.path(), "/", LogFileName(holder->number()));
  const absl::StatusOr<LogFiles::Found> start = files.FindAfter(holder->start_sequence());
  if (!start.ok()) return path;
  return absl::StrCat(path, " at offset ",
                      FileHeading("log").size() + place.byte - start->place.byte);
}

}  // namespace

absl::Status Journal::Open() {
  const MutexLock lock(mutex_);
  LAPSE_RETURN_IF_ERROR(set_aside_.Find());
  // Better to learn now than when the first replica connects.
  if (!durable_) return disk_.CreateUnnamed().status();
  LAPSE_RETURN_IF_ERROR(disk_.Lock());
  absl::StatusOr<v1::Manifest> manifest = ReadManifest(disk_);
  // An empty manifest comes before any other file, so that a missing one always means loss.
  if (absl::IsNotFound(manifest.status())) return WriteManifest(disk_, manifest_);
  LAPSE_RETURN_IF_ERROR(WithRemedy(manifest.status(), kRemedyForLostFiles));
  manifest_ = *std::move(manifest);
  if (!manifest_.copy().has_end_sequence() && !HasOwnIncarnation(disk_, manifest_)) {
    manifest_.clear_copy();
  }
  last_file_number_ = manifest_.snapshot_number();
  for (const v1::LogFile& file : manifest_.log_files()) {
    last_file_number_ = std::max(last_file_number_, file.number());
  }
  return absl::OkStatus();
}

absl::Status Journal::Load(const std::stop_token& stop) {
  const MutexLock lock(mutex_);
  return durable_ ? LoadFiles(stop) : absl::OkStatus();
}

absl::Status Journal::AbandonSync(const std::stop_token& stop) {
  const MutexLock lock(mutex_);
  syncing_ = true;
  ++syncs_;
  sync_file_.reset();
  lineage_.SetHistory({});
  store_.Reset(store_.hasher().seed());
  // It drops what is queued, and leaves the log with no named file.
  LAPSE_ASSIGN_OR_RETURN(std::unique_ptr<File> file, disk_.CreateUnnamed());
  log_.Restart(0, std::move(file), 0);
  if (durable_) {
    LAPSE_ASSIGN_OR_RETURN(manifest_, ReadManifest(disk_));
    LAPSE_RETURN_IF_ERROR(LoadFiles(stop));
  }
  syncing_ = false;
  return absl::OkStatus();
}

absl::Status Journal::LoadFiles(const std::stop_token& stop) {
  if (!manifest_.log_files().empty()) {
    LogFiles& files = log_.files();
    files.Reset(manifest_.log_files(0).start_sequence());
    std::shared_ptr<File> previous_file;
    const auto add_file = [&](const auto& file, uint64_t offset) {
      previous_file = files.tail().file;
      files.AddFile(file, offset);
    };
    const auto add_frame = [&](const Frame& frame) {
      files.Extend({files.end().byte + frame.bytes.size(), frame.header.end_sequence()});
      return Stopped(stop);
    };
    const absl::StatusOr<ScannedLog> scanned =
        ScanLog(disk_, Disk::Mode::kWrite, manifest_, {add_file, add_frame});
    LAPSE_RETURN_IF_ERROR(WithRepairHint(scanned.status(), disk_));
    v1::LogFile& last = *manifest_.mutable_log_files()->rbegin();
    last.set_start_sequence(scanned->last_start_sequence);
    LAPSE_RETURN_IF_ERROR(Replay(stop));

    LAPSE_RETURN_IF_ERROR(CutTornTails(*scanned, manifest_.history(), disk_, set_aside_));
    const std::shared_ptr<File> last_file = files.tail().file;
    // An older lapsed must refuse the frames that follow, or it would cut them as a torn tail.
    if (scanned->last_format_version < kFormatVersion) {
      LAPSE_RETURN_IF_ERROR(last_file->WriteAt(0, FileHeading("log")));
    }
    // The last two may not have been synced.
    LAPSE_RETURN_IF_ERROR(last_file->Sync());
    LAPSE_RETURN_IF_ERROR(previous_file ? previous_file->Sync() : absl::OkStatus());
    last.set_unconfirmed(false);
    lineage_.SetHistory(manifest_.history());
    log_.Activate();
  }
  // The manifest that was read may not have reached the disk, and the older one needs its files.
  LAPSE_RETURN_IF_ERROR(disk_.Sync());
  return RemoveUnlistedFiles(disk_, manifest_);
}

absl::Status Journal::Replay(const std::stop_token& stop) {
  store_.Reset(manifest_.history().hash_seed());
  const LogFiles& files = log_.files();
  Replayer replayer(store_, files);
  uint64_t snapshot_read = 0;
  const auto report_progress = [&] {
    load_progress_.Set(snapshot_read + replayer.read_byte() - replay_from_byte_,
                       snapshot_bytes_ + files.end().byte - replay_from_byte_);
    return Stopped(stop);
  };
  LAPSE_RETURN_IF_ERROR(NoteSnapshot(0, files.start().sequence));
  replayer.StartAt(files.start());
  if (manifest_.snapshot_number() != 0) {
    const std::string name = SnapshotFileName(manifest_.snapshot_number());
    bool log_falls_short = false;
    const auto load_chunk = [&](const Frame& frame) -> absl::Status {
      const uint64_t sequence = frame.header.sequence;
      log_falls_short = sequence < files.start().sequence || sequence > files.end().sequence;
      if (log_falls_short) {
        return absl::DataLossError(absl::StrCat("it needs the log at record ", sequence,
                                                ", but that ends in ",
                                                Locate(files.end(), files, manifest_, disk_)));
      }
      if (snapshot_read == 0) {
        LAPSE_ASSIGN_OR_RETURN(const auto file, disk_.Open(name, Disk::Mode::kRead));
        LAPSE_ASSIGN_OR_RETURN(const uint64_t bytes, file->Size());
        // What precedes the first chunk is kept only for replicas.
        LAPSE_RETURN_IF_ERROR(NoteSnapshot(bytes, sequence));
        LAPSE_ASSIGN_OR_RETURN(const LogFiles::Found first, files.FindAfter(sequence));
        replayer.StartLoadingAt(first.place);
        snapshot_read = FileHeading("snapshot").size();
      }
      LAPSE_RETURN_IF_ERROR(replayer.ApplyChunk(frame));
      snapshot_read += frame.bytes.size();
      return report_progress();
    };
    const absl::Status loaded =
        ScanSnapshot(disk_, manifest_.snapshot_number(), load_chunk).status();
    LAPSE_RETURN_IF_ERROR(log_falls_short ? WithRepairHint(loaded, disk_)
                                          : WithRemedy(loaded, kRemedyForLostFiles));
  }
  while (replayer.applied_sequence() < files.end().sequence) {
    const absl::Status applied = replayer.ApplyLog(UINT64_MAX, kGroupsBetweenStopChecks).status();
    if (!applied.ok()) {
      const std::string place = Locate(replayer.applied_frames(), files, manifest_, disk_);
      return WithRepairHint(WithContext(applied, "cannot replay " + place), disk_);
    }
    LAPSE_RETURN_IF_ERROR(report_progress());
  }
  return absl::OkStatus();
}

}  // namespace lapse
