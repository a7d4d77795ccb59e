#include "replication/journal/torn_tail.h"

#include <spdlog/spdlog.h>

#include <string>
#include <vector>

#include "common/check.h"
#include "common/text.h"
#include "replication/format/frame_file.h"
#include "replication/format/history.h"
#include "replication/log/log_salvage.h"

namespace lapse {
namespace {

absl::Status WritePieces(const std::vector<LogPiece>& pieces, Disk& disk, const std::string& name) {
  // An earlier start may have written it, and then cut only some of the tails.
  if (disk.Open(name, Disk::Mode::kRead).ok()) return disk.Sync();
  LAPSE_ASSIGN_OR_RETURN(FrameFileWriter file,
                         FrameFileWriter::Create(disk, SetAsideFiles::kDraftName, "log"));
  absl::Status written;
  const auto append = [&](const Frame& frame) {
    written = file.Append(frame.bytes);
    return written.ok();
  };
  for (const LogPiece& piece : pieces) {
    LAPSE_RETURN_IF_ERROR(VisitFrames(piece, append));
    LAPSE_RETURN_IF_ERROR(written);
  }
  LAPSE_RETURN_IF_ERROR(file.Sync());
  LAPSE_RETURN_IF_ERROR(disk.Rename(SetAsideFiles::kDraftName, name));
  return disk.Sync();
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
  const std::string name = SetAsideFiles::AfterHoleName(last);
  LAPSE_RETURN_IF_ERROR(WritePieces(intact.pieces, disk, name));
  set_aside.Add(name);
  spdlog::warn(
      "The log has a hole after record {}, where it was not yet synced. What is left of the "
      "records up to {} is set aside. See it with: lapsed --dump-log {}/{}",
      log.end_sequence, last.sequence(), Printable(disk.path()), name);
  return absl::OkStatus();
}

}  // namespace

absl::Status CutTornTails(const ScannedLog& log, const v1::History& history, Disk& disk,
                          SetAsideFiles& set_aside) {
  // A full disk must not stop the start, for records that `appendfsync` allowed it to lose.
  if (const absl::Status kept = KeepIntactRecords(log, history, disk, set_aside); !kept.ok()) {
    spdlog::warn("Cannot set aside the records that follow a hole in the log: {}", MessageOf(kept));
    disk.Remove(SetAsideFiles::kDraftName).IgnoreError();
  }
  for (const TornTail& torn : log.torn_tails) {
    spdlog::warn("Cutting a torn tail of {} bytes from {} at offset {}", torn.bytes,
                 torn.file->path(), torn.offset);
    LAPSE_RETURN_IF_ERROR(torn.file->Truncate(torn.offset));
  }
  return absl::OkStatus();
}

}  // namespace lapse
