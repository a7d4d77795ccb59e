#include "replication/log/log_salvage.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "common/check.h"
#include "replication/format/frame_file.h"
#include "replication/format/manifest.h"

namespace lapse {
namespace {

// Goes past the frame that has this header. Empty if the rest of it is damaged.
absl::StatusOr<std::optional<Frame>> TakeOrSkip(FrameFileReader& reader,
                                                const FrameHeader& header) {
  absl::StatusOr<std::optional<Frame>> frame = reader.Next();
  if (!reader.at_bad_frame()) return frame;
  reader.Skip(header.frame_bytes());
  return std::optional<Frame>();
}

// `follows_heading` says that an intact first line ends at `first_offset`.
absl::Status SalvageFrames(const std::shared_ptr<File>& file, uint64_t number,
                           uint64_t first_offset, bool follows_heading, SalvagedLog& log) {
  LAPSE_ASSIGN_OR_RETURN(const uint64_t size, file->Size());
  for (FrameFileReader reader(*file, first_offset, size); !reader.done();) {
    const uint64_t offset = reader.offset();
    const uint64_t reached = log.pieces.empty() ? 0 : log.pieces.back().end_sequence;
    LAPSE_ASSIGN_OR_RETURN(const std::optional<FrameHeader> header, reader.PeekLogHeader());
    const bool is_mark = header && header->kind == FrameKind::kSyncMark;
    if (!header || header->sequence < reached ||
        (!is_mark && header->end_sequence() <= header->sequence)) {
      log.end_is_unknown = true;
      reader.Skip(1);
      continue;
    }
    log.end_is_unknown = false;
    log.last_sequence = std::max(log.last_sequence, header->end_sequence());
    LAPSE_ASSIGN_OR_RETURN(const std::optional<Frame> frame, TakeOrSkip(reader, *header));
    if (!frame) continue;
    const bool goes_on = !log.pieces.empty() && log.pieces.back().file == file &&
                         log.pieces.back().end_offset == offset && header->sequence == reached;
    if (is_mark && !goes_on) continue;
    if (!goes_on) {
      log.pieces.push_back({.file = file,
                            .file_number = number,
                            .begin_offset = offset,
                            .start_sequence = header->sequence});
    }
    LogPiece& piece = log.pieces.back();
    if (!is_mark) {
      piece.end_offset = reader.offset();
      piece.end_sequence = header->end_sequence();
    }
    piece.is_whole_file = follows_heading && piece.begin_offset == first_offset && reader.done();
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SalvageFrom(const std::shared_ptr<File>& file, uint64_t offset, SalvagedLog& log) {
  return SalvageFrames(file, 0, offset, /*follows_heading=*/false, log);
}

absl::StatusOr<SalvagedLog> SalvageLog(Disk& disk, const v1::Manifest& manifest) {
  SalvagedLog log;
  for (const v1::LogFile& listed : manifest.log_files()) {
    log.last_sequence = std::max(log.last_sequence, listed.start_sequence());
    if (!listed.unconfirmed()) log.end_is_unknown = false;
    auto file = disk.Open(LogFileName(listed.number()), Disk::Mode::kRead);
    if (absl::IsNotFound(file.status())) {
      log.end_is_unknown = true;
      continue;
    }
    LAPSE_RETURN_IF_ERROR(file.status());
    absl::Status heading = FrameFileReader::Open(**file, "log").status();
    if (!heading.ok() && !absl::IsDataLoss(heading)) return heading;
    if (!heading.ok()) log.end_is_unknown = true;
    const uint64_t offset = heading.ok() ? FileHeading("log").size() : 0;
    LAPSE_RETURN_IF_ERROR(
        SalvageFrames(*std::move(file), listed.number(), offset, heading.ok(), log));
  }
  return log;
}

absl::Status VisitFrames(const LogPiece& piece, absl::FunctionRef<bool(const Frame&)> visit) {
  for (FrameFileReader reader(*piece.file, piece.begin_offset, piece.end_offset); !reader.done();) {
    LAPSE_ASSIGN_OR_RETURN(const std::optional<FrameHeader> header, reader.PeekLogHeader());
    if (!header) return absl::DataLossError(piece.file->path() + " changed while it was read");
    LAPSE_ASSIGN_OR_RETURN(const std::optional<Frame> frame, TakeOrSkip(reader, *header));
    if (frame && !visit(*frame)) break;
  }
  return absl::OkStatus();
}

}  // namespace lapse
