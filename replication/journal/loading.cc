#include "replication/journal/loading.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "common/text.h"
#include "replication/format/history.h"
#include "replication/format/manifest.h"
#include "replication/log/log_salvage.h"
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

absl::Status Replay(DataFiles& data, const v1::Manifest& manifest, Replayer& replayer,
                    LoadProgress& progress, const std::stop_token& stop) {
  Disk& disk = data.disk();
  const LogFiles& files = data.log().files();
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
    if (replayer.lacks_memory()) report_progress().IgnoreError();
    if (!applied.ok()) {
      const std::string place = Locate(replayer.applied_frames(), files, manifest, disk);
      return WithRepairHint(WithContext(applied, "cannot replay " + place), disk);
    }
    LAPSE_RETURN_IF_ERROR(report_progress());
  }
  return absl::OkStatus();
}

absl::Status TooLarge(Store& store, const LoadProgress& progress) {
  const size_t room_mib = store.limit().capacity() >> 20;
  const double percent = std::max(progress.percent(), 1.0);
  // The node itself needs some too.
  const auto needed_mib = static_cast<int64_t>(static_cast<double>(room_mib) * 110 / percent) + 48;
  return absl::ResourceExhaustedError(absl::StrCat(
      "the data does not fit in memory: ", static_cast<int>(percent), "% of the files filled the ",
      room_mib, " MiB that this node has room for. No file is changed. Give it about ", needed_mib,
      " MiB (see machine-memory), or let it drop keys with --maxmemory-policy allkeys-lru"));
}

absl::Status ReplayWithinMemory(DataFiles& data, const v1::Manifest& manifest, Store& store,
                                LoadProgress& progress, Shortage& shortage,
                                const std::stop_token& stop) {
  store.Reset(manifest.history().hash_seed());
  auto dropper = std::make_unique<KeyDropper>(store, data.disk(), data.log(), shortage.bound);
  Replayer replayer(store, data.log().files());
  replayer.set_dropper(dropper.get());
  absl::Status status = Replay(data, manifest, replayer, progress, stop);
  if (replayer.lacks_memory()) return shortage.refusal = TooLarge(store, progress);
  if (status.ok() && dropper->drops() > 0) {
    spdlog::warn(
        "The files hold more than this node has room for, so it dropped keys, as "
        "maxmemory-policy allows. {} are left, in {} MiB",
        store.Keys(false), store.used_bytes() >> 20);
    shortage.dropper = std::move(dropper);
  }
  return status;
}

absl::Status AppendPieces(const std::vector<LogPiece>& pieces, FrameFileWriter& file) {
  absl::Status written;
  const auto append = [&](const Frame& frame) {
    written = file.Append(frame.bytes);
    return written.ok();
  };
  for (const LogPiece& piece : pieces) {
    LAPSE_RETURN_IF_ERROR(VisitFrames(piece, append));
    LAPSE_RETURN_IF_ERROR(written);
  }
  return absl::OkStatus();
}

absl::Status KeepIntactRecords(const ScannedLog& log, const v1::History& history, Disk& disk,
                               SetAsideFiles& set_aside) {
  SalvagedLog intact;
  for (const TornTail& torn : log.torn_tails) {
    LAPSE_RETURN_IF_ERROR(SalvageFrom(torn.file, torn.offset, intact));
  }
  std::erase_if(intact.pieces,
                [&](const LogPiece& piece) { return piece.start_sequence < log.end_sequence; });
  if (intact.pieces.empty()) return absl::OkStatus();
  const v1::Position last = AuthorIn(history, intact.pieces.back().end_sequence);
  set_aside.Count(log.end_sequence, last);
  const std::string name = SetAsideFiles::NameOf(last, "-after-hole");
  const auto fill = [&](FrameFileWriter& file) { return AppendPieces(intact.pieces, file); };
  // An earlier start may have written it, and then cut only some of the tails.
  const bool written = disk.Open(name, Disk::Mode::kRead).ok();
  LAPSE_RETURN_IF_ERROR(written ? set_aside.Adopt(name) : set_aside.Write(name, fill));
  spdlog::warn(
      "The log has a hole after record {}, where it was not yet synced. What is left of the "
      "records up to {} is set aside. See it with: lapsed --dump-log {}/{}",
      log.end_sequence, last.sequence(), Printable(disk.path()), name);
  return absl::OkStatus();
}

// Cuts the torn tails of `log`, and leaves its files to be synced. Intact records that follow a
// hole cannot be applied, and are first set aside if the disk has room.
absl::Status CutTornTails(const ScannedLog& log, const v1::History& history, Disk& disk,
                          SetAsideFiles& set_aside) {
  // A full disk must not stop the start, for records that `appendfsync` allowed it to lose.
  if (const absl::Status kept = KeepIntactRecords(log, history, disk, set_aside); !kept.ok()) {
    spdlog::warn("Cannot set aside the records that follow a hole in the log: {}", MessageOf(kept));
  }
  for (const TornTail& torn : log.torn_tails) {
    spdlog::warn("Cutting a torn tail of {} bytes from {} at offset {}", torn.bytes,
                 torn.file->path(), torn.offset);
    LAPSE_RETURN_IF_ERROR(torn.file->Truncate(torn.offset));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status LoadStore(DataFiles& data, Store& store, SetAsideFiles& set_aside,
                       LoadProgress& progress, Shortage& shortage, const std::stop_token& stop) {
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
  LAPSE_RETURN_IF_ERROR(ReplayWithinMemory(data, manifest, store, progress, shortage, stop));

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
