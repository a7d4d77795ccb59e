#include "replication/tools/repair.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/check.h"
#include "replication/format/frame_file.h"
#include "replication/format/manifest.h"
#include "replication/format/whole_file.h"
#include "replication/log/log_files.h"
#include "replication/log/log_salvage.h"
#include "replication/log/log_scan.h"
#include "replication/snapshot/replayer.h"
#include "replication/snapshot/snapshot_scan.h"
#include "replication/tools/dump.h"

namespace lapse {
namespace {

constexpr uint64_t kRecordsShown = 100;

// The part of the log that is kept, which has no gaps.
struct Kept {
  uint64_t start_sequence = 0;
  std::vector<LogPiece> pieces;

  uint64_t end_sequence() const {
    return pieces.empty() ? start_sequence : pieces.back().end_sequence;
  }
};

std::string Records(uint64_t after, uint64_t through) {
  return through == after + 1 ? absl::StrCat("record ", through)
                              : absl::StrCat("records ", after + 1, " to ", through);
}

absl::Status BeyondRepair(const absl::Status& status) {
  return WithRemedy(status, absl::StrCat("This cannot be repaired, and nothing was changed. ",
                                         kRemedyForLostFiles));
}

// Why a start would refuse the log, short of replaying it.
absl::Status FindDamage(Disk& disk, const v1::Manifest& manifest, SnapshotSpan needed) {
  const uint64_t start = manifest.log_files(0).start_sequence();
  LAPSE_ASSIGN_OR_RETURN(const ScannedLog log, ScanLog(disk, manifest));
  const uint64_t end = log.end_sequence;
  if (start <= needed.first_sequence && needed.last_sequence <= end) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("the log runs from sequence ", start, " to ", end,
                                          ", and the snapshot from ", needed.first_sequence, " to ",
                                          needed.last_sequence));
}

// The unbroken run of records through `sequence`, at which the snapshot begins.
Kept RunThrough(const std::vector<LogPiece>& pieces, uint64_t sequence) {
  Kept run{sequence, {}};
  for (const LogPiece& piece : pieces) {
    if (run.pieces.empty() || piece.start_sequence != run.end_sequence()) {
      if (piece.start_sequence > sequence) break;
      run = {piece.start_sequence, {}};
    }
    run.pieces.push_back(piece);
  }
  return run.end_sequence() >= sequence ? run : Kept{sequence, {}};
}

// `bytes` counts from the start of the first piece.
void CutAt(uint64_t bytes, uint64_t sequence, Kept& kept) {
  auto piece = kept.pieces.begin();
  for (; piece != kept.pieces.end() && bytes > 0; ++piece) {
    if (bytes < piece->end_offset - piece->begin_offset) {
      piece->end_offset = piece->begin_offset + bytes;
      piece->end_sequence = sequence;
      piece->is_whole_file = false;
    }
    bytes -= piece->end_offset - piece->begin_offset;
  }
  kept.pieces.erase(piece, kept.pieces.end());
}

// Loads the data as a start would. A frame can pass its checksums and still not apply: then it
// cuts `kept` there, and sets `apply_error`.
absl::Status TryLoading(Disk& disk, const v1::Manifest& manifest, SnapshotSpan needed,
                        uint32_t databases, Kept& kept, absl::Status& apply_error) {
  LogFiles files;
  files.Reset(kept.start_sequence);
  if (kept.pieces.empty()) files.AddFile(nullptr, 0);
  for (const LogPiece& piece : kept.pieces) {
    files.AddFile(piece.file, piece.begin_offset);
    files.Extend({files.end().byte + piece.end_offset - piece.begin_offset, piece.end_sequence});
  }
  Store store({.databases = databases, .stripes = 2}, manifest.history().hash_seed());
  Replayer replayer(store, files);
  replayer.StartAt(files.start());
  if (manifest.snapshot_number() != 0) {
    LAPSE_ASSIGN_OR_RETURN(const LogFiles::Found found, files.FindAfter(needed.first_sequence));
    replayer.StartLoadingAt(found.place);
    const auto apply = [&](const Frame& frame) { return replayer.ApplyChunk(frame); };
    LAPSE_RETURN_IF_ERROR(ScanSnapshot(disk, manifest.snapshot_number(), apply).status());
  }
  absl::Status applied = replayer.ApplyLog(UINT64_MAX, SIZE_MAX).status();
  const LogPlace good = replayer.applied_frames();
  if (!absl::IsDataLoss(applied) || good.sequence < needed.last_sequence) return applied;
  CutAt(good.byte - files.start().byte, good.sequence, kept);
  apply_error = std::move(applied);
  return absl::OkStatus();
}

// Copies the manifest and the log files that will not stay as they are. Returns the copies' names.
absl::StatusOr<std::vector<std::string>> KeepCopies(Disk& disk, const v1::Manifest& manifest,
                                                    const Kept& kept) {
  LAPSE_ASSIGN_OR_RETURN(const std::vector<std::string> present, disk.List());
  std::string suffix;
  const auto has_suffix = [&](const std::string& name) { return name.ends_with(suffix); };
  for (int repair = 1; suffix.empty() || std::ranges::any_of(present, has_suffix); ++repair) {
    suffix = absl::StrCat(".before-repair-", repair);
  }
  std::vector<std::string> names = {kManifestName};
  for (const v1::LogFile& log : manifest.log_files()) {
    const std::string name = LogFileName(log.number());
    if (std::ranges::count(present, name) > 0) names.push_back(name);
  }
  for (const LogPiece& piece : kept.pieces) {
    if (piece.is_whole_file) std::erase(names, LogFileName(piece.file_number));
  }
  for (std::string& name : names) {
    LAPSE_ASSIGN_OR_RETURN(const auto file, disk.Open(name, Disk::Mode::kRead));
    LAPSE_ASSIGN_OR_RETURN(const uint64_t size, file->Size());
    name += suffix;
    LAPSE_RETURN_IF_ERROR(CopyToFile(*file, 0, size, disk, name));
  }
  return names;
}

// What is kept of a file goes into a new one, so that the manifest switches all at once.
absl::Status SwitchTo(const Kept& kept, v1::Manifest manifest, Disk& disk) {
  uint64_t last_number = manifest.snapshot_number();
  for (const v1::LogFile& log : manifest.log_files()) {
    last_number = std::max(last_number, log.number());
  }
  manifest.clear_log_files();
  const auto list = [&](uint64_t number, uint64_t start_sequence) {
    v1::LogFile& listed = *manifest.add_log_files();
    listed.set_number(number);
    listed.set_start_sequence(start_sequence);
    return LogFileName(number);
  };
  for (const LogPiece& piece : kept.pieces) {
    if (piece.is_whole_file) {
      list(piece.file_number, piece.start_sequence);
      LAPSE_RETURN_IF_ERROR(piece.file->Sync());
    } else {
      LAPSE_RETURN_IF_ERROR(CopyToFile(*piece.file, piece.begin_offset, piece.end_offset, disk,
                                       list(++last_number, piece.start_sequence),
                                       FileHeading("log")));
    }
  }
  if (kept.pieces.empty()) {
    const std::string name = list(++last_number, kept.start_sequence);
    LAPSE_RETURN_IF_ERROR(FrameFileWriter::Create(disk, name, "log", /*sync=*/true).status());
  }
  LAPSE_RETURN_IF_ERROR(WriteManifest(disk, manifest));
  // If they cannot be removed now, the next start does that.
  RemoveUnlistedFiles(disk, manifest).IgnoreError();
  return absl::OkStatus();
}

absl::Status ShowRecordsAfter(uint64_t sequence, const SalvagedLog& log, std::ostream& out) {
  uint64_t shown = 0;
  const auto show = [&](const Frame& frame) {
    if (frame.header.sequence < sequence) return true;
    if (shown == 0) out << "Those that can still be read begin with:\n";
    // One that cannot be decoded is among the damage already reported.
    DumpFrame(frame, out, kRecordsShown - shown).IgnoreError();
    shown += frame.header.records;
    return shown < kRecordsShown;
  };
  for (const LogPiece& piece : log.pieces) {
    if (piece.end_sequence <= sequence || shown >= kRecordsShown) continue;
    LAPSE_RETURN_IF_ERROR(VisitFrames(piece, show));
  }
  return absl::OkStatus();
}

absl::Status ReportLoss(uint64_t old_start, const SalvagedLog& log, const Kept& kept,
                        std::ostream& out) {
  if (kept.start_sequence > old_start) {
    out << "Dropped " << Records(old_start, kept.start_sequence)
        << " from the backlog. The snapshot holds their effect, but a replica that lacks them "
           "will take a full sync.\n";
  }
  const uint64_t end = kept.end_sequence();
  if (log.last_sequence > end) {
    out << "Dropped " << Records(end, log.last_sequence)
        << (log.end_is_unknown ? ", and any that followed.\n" : ".\n");
    LAPSE_RETURN_IF_ERROR(ShowRecordsAfter(end, log, out));
  } else if (log.end_is_unknown) {
    out << "Dropped any records after " << end << ": the end of the log cannot be read.\n";
  } else {
    out << "No data was lost: the log ends at record " << end << ", as before.\n";
    return absl::OkStatus();
  }
  out << "The data is now as it was after record " << end
      << ". Started as a replica, the node fetches the rest again. Started as a primary, it "
         "makes its replicas drop the rest too, so consider promoting one of them instead.\n";
  return absl::OkStatus();
}

}  // namespace

absl::Status RepairLog(Disk& disk, uint32_t databases, std::ostream& out) {
  if (absl::Status locked = disk.Lock(); !locked.ok()) {
    if (!absl::IsFailedPrecondition(locked)) return locked;
    return absl::FailedPreconditionError(disk.path() + " is in use by a lapsed: stop that first");
  }
  const absl::StatusOr<v1::Manifest> manifest = ReadManifest(disk);
  if (absl::IsNotFound(manifest.status())) return manifest.status();
  LAPSE_RETURN_IF_ERROR(BeyondRepair(manifest.status()));
  if (manifest->log_files().empty()) {
    out << disk.path() << " holds no data yet, and nothing was changed.\n";
    return absl::OkStatus();
  }

  const uint64_t old_start = manifest->log_files(0).start_sequence();
  absl::StatusOr<SnapshotSpan> needed = SnapshotSpan{old_start, old_start};
  if (manifest->snapshot_number() != 0) {
    needed = ScanSnapshot(disk, manifest->snapshot_number(), AcceptFrame);
  }
  LAPSE_RETURN_IF_ERROR(BeyondRepair(needed.status()));
  LAPSE_ASSIGN_OR_RETURN(const SalvagedLog log, SalvageLog(disk, *manifest));
  absl::Status damage = FindDamage(disk, *manifest, *needed);
  if (!damage.ok() && !absl::IsDataLoss(damage) && !absl::IsNotFound(damage)) return damage;
  Kept kept = RunThrough(log.pieces, needed->first_sequence);
  if (kept.end_sequence() < needed->last_sequence) {
    return BeyondRepair(absl::DataLossError(
        absl::StrCat(damage.message(), ". The snapshot cannot be loaded without ",
                     Records(kept.end_sequence(), needed->last_sequence), " of the log")));
  }
  absl::Status apply_error;
  LAPSE_RETURN_IF_ERROR(
      BeyondRepair(TryLoading(disk, *manifest, *needed, databases, kept, apply_error)));
  if (damage.ok() && apply_error.ok()) {
    out << "The files in " << disk.path() << " are healthy, and nothing was changed.\n";
    return absl::OkStatus();
  }

  for (const absl::Status& found : {damage, apply_error}) {
    if (!found.ok()) out << "Found: " << found.message() << "\n";
  }
  LAPSE_ASSIGN_OR_RETURN(const std::vector<std::string> copies, KeepCopies(disk, *manifest, kept));
  out << "Kept copies in " << disk.path() << ": " << absl::StrJoin(copies, ", ") << "\n";
  LAPSE_RETURN_IF_ERROR(SwitchTo(kept, *manifest, disk));
  return ReportLoss(old_start, log, kept, out);
}

}  // namespace lapse
