#include "replication/journal/loading.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "common/text.h"
#include "replication/format/manifest.h"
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

absl::Status Replay(DataFiles& data, const v1::Manifest& manifest, Store& store,
                    LoadProgress& progress, const std::stop_token& stop) {
  Disk& disk = data.disk();
  store.Reset(manifest.history().hash_seed());
  const LogFiles& files = data.log().files();
  Replayer replayer(store, files);
  uint64_t snapshot_read = 0;
  const auto report_progress = [&] {
    progress.Set(snapshot_read + replayer.read_byte() - data.replay_from_byte(),
                 data.snapshot_bytes() + files.end().byte - data.replay_from_byte());
    return Stopped(stop);
  };
  LAPSE_RETURN_IF_ERROR(data.NoteSnapshot(0, files.start().sequence));
  replayer.StartAt(files.start());
  if (manifest.snapshot_number() != 0) {
    const std::string name = SnapshotFileName(manifest.snapshot_number());
    bool log_falls_short = false;
    const auto load_chunk = [&](const Frame& frame) -> absl::Status {
      const uint64_t sequence = frame.header.sequence;
      log_falls_short = sequence < files.start().sequence || sequence > files.end().sequence;
      if (log_falls_short) {
        return absl::DataLossError(absl::StrCat("it needs the log at record ", sequence,
                                                ", but that ends in ",
                                                Locate(files.end(), files, manifest, disk)));
      }
      if (snapshot_read == 0) {
        LAPSE_ASSIGN_OR_RETURN(const auto file, disk.Open(name, Disk::Mode::kRead));
        LAPSE_ASSIGN_OR_RETURN(const uint64_t bytes, file->Size());
        // What precedes the first chunk is kept only for replicas.
        LAPSE_RETURN_IF_ERROR(data.NoteSnapshot(bytes, sequence));
        LAPSE_ASSIGN_OR_RETURN(const LogFiles::Found first, files.FindAfter(sequence));
        replayer.StartLoadingAt(first.place);
        snapshot_read = FileHeading("snapshot").size();
      }
      LAPSE_RETURN_IF_ERROR(replayer.ApplyChunk(frame));
      snapshot_read += frame.bytes.size();
      return report_progress();
    };
    const absl::Status loaded = ScanSnapshot(disk, manifest.snapshot_number(), load_chunk).status();
    LAPSE_RETURN_IF_ERROR(log_falls_short ? WithRepairHint(loaded, disk)
                                          : WithRemedy(loaded, kRemedyForLostFiles));
  }
  while (replayer.applied_sequence() < files.end().sequence) {
    const absl::Status applied = replayer.ApplyLog(UINT64_MAX, kGroupsBetweenStopChecks).status();
    if (!applied.ok()) {
      const std::string place = Locate(replayer.applied_frames(), files, manifest, disk);
      return WithRepairHint(WithContext(applied, "cannot replay " + place), disk);
    }
    LAPSE_RETURN_IF_ERROR(report_progress());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status LoadStore(DataFiles& data, Store& store, SetAsideFiles& set_aside,
                       LoadProgress& progress, const std::stop_token& stop) {
  Disk& disk = data.disk();
  v1::Manifest& manifest = data.manifest();
  LogFiles& files = data.log().files();
  files.Reset(manifest.log_files(0).start_sequence());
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
      ScanLog(disk, manifest, add_frame, Disk::Mode::kWrite, add_file);
  LAPSE_RETURN_IF_ERROR(WithRepairHint(scanned.status(), disk));
  v1::LogFile& last = *manifest.mutable_log_files()->rbegin();
  last.set_start_sequence(scanned->last_start_sequence);
  LAPSE_RETURN_IF_ERROR(Replay(data, manifest, store, progress, stop));

  LAPSE_RETURN_IF_ERROR(CutTornTails(*scanned, manifest.history(), disk, set_aside));
  const std::shared_ptr<File> last_file = files.tail().file;
  // An older lapsed must refuse the frames that follow, or it would cut them as a torn tail.
  if (scanned->last_format_version < kFormatVersion) {
    LAPSE_RETURN_IF_ERROR(last_file->WriteAt(0, FileHeading("log")));
  }
  // The last two may not have been synced.
  LAPSE_RETURN_IF_ERROR(last_file->Sync());
  LAPSE_RETURN_IF_ERROR(previous_file ? previous_file->Sync() : absl::OkStatus());
  last.set_unconfirmed(false);
  return absl::OkStatus();
}

}  // namespace lapse
