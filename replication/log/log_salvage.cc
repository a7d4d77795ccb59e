#include "replication/log/log_salvage.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "common/byte_buffer.h"
#include "common/check.h"
#include "replication/format/frame_file.h"
#include "replication/format/manifest.h"

namespace lapse {
namespace {

// Moves through a file by frames, or by bytes where those are damaged.
class Cursor {
 public:
  Cursor(const File& file, uint64_t begin, uint64_t end) : file_(file), read_(begin), end_(end) {}

  uint64_t offset() const { return read_ - buffer_.size(); }
  bool done() const { return offset() >= end_; }

  // Empty unless an intact header of a log frame or a sync mark is next.
  absl::StatusOr<std::optional<FrameHeader>> PeekHeader() {
    LAPSE_RETURN_IF_ERROR(Fill(sizeof(FrameHeader)));
    return ReadLogHeader(buffer_.view());
  }

  // Goes past the frame that has this header. Empty if the rest of it is damaged.
  absl::StatusOr<std::optional<Frame>> Take(const FrameHeader& header) {
    LAPSE_RETURN_IF_ERROR(Fill(header.frame_bytes()));
    const std::optional<Frame> frame = TakeFrame(buffer_).value_or(std::nullopt);
    if (!frame) Skip(header.frame_bytes());
    return frame;
  }

  void Skip(uint64_t bytes) { buffer_.Consume(std::min(bytes, buffer_.size())); }

 private:
  absl::Status Fill(uint64_t bytes) {
    constexpr uint64_t kReadBytes = uint64_t{256} << 10;
    if (buffer_.size() >= bytes || read_ >= end_) return absl::OkStatus();
    const size_t count = std::min(std::max(kReadBytes, bytes - buffer_.size()), end_ - read_);
    LAPSE_RETURN_IF_ERROR(file_.ReadAt(read_, {buffer_.Room(count), count}));
    buffer_.Commit(count);
    read_ += count;
    return absl::OkStatus();
  }

  const File& file_;
  uint64_t read_;
  const uint64_t end_;
  ByteBuffer buffer_;
};

// `follows_heading` says that an intact first line ends at `first_offset`.
absl::Status SalvageFrames(const std::shared_ptr<File>& file, uint64_t number,
                           uint64_t first_offset, bool follows_heading, SalvagedLog& log) {
  LAPSE_ASSIGN_OR_RETURN(const uint64_t size, file->Size());
  for (Cursor cursor(*file, first_offset, size); !cursor.done();) {
    const uint64_t offset = cursor.offset();
    const uint64_t reached = log.pieces.empty() ? 0 : log.pieces.back().end_sequence;
    LAPSE_ASSIGN_OR_RETURN(const std::optional<FrameHeader> header, cursor.PeekHeader());
    const bool is_mark = header && header->kind == FrameKind::kSyncMark;
    if (!header || header->sequence < reached ||
        (!is_mark && header->end_sequence() <= header->sequence)) {
      log.end_is_unknown = true;
      cursor.Skip(1);
      continue;
    }
    log.end_is_unknown = false;
    log.last_sequence = std::max(log.last_sequence, header->end_sequence());
    LAPSE_ASSIGN_OR_RETURN(const std::optional<Frame> frame, cursor.Take(*header));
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
      piece.end_offset = cursor.offset();
      piece.end_sequence = header->end_sequence();
    }
    piece.is_whole_file = follows_heading && piece.begin_offset == first_offset && cursor.done();
  }
  return absl::OkStatus();
}

absl::Status SalvageFile(const std::shared_ptr<File>& file, uint64_t number, SalvagedLog& log) {
  absl::Status heading = FrameFileReader::Open(*file, "log").status();
  if (!heading.ok() && !absl::IsDataLoss(heading)) return heading;
  if (!heading.ok()) log.end_is_unknown = true;
  return SalvageFrames(file, number, heading.ok() ? FileHeading("log").size() : 0, heading.ok(),
                       log);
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
    LAPSE_RETURN_IF_ERROR(SalvageFile(*std::move(file), listed.number(), log));
  }
  return log;
}

absl::Status VisitFrames(const LogPiece& piece, absl::FunctionRef<bool(const Frame&)> visit) {
  for (Cursor cursor(*piece.file, piece.begin_offset, piece.end_offset); !cursor.done();) {
    LAPSE_ASSIGN_OR_RETURN(const std::optional<FrameHeader> header, cursor.PeekHeader());
    if (!header) return absl::DataLossError(piece.file->path() + " changed while it was read");
    LAPSE_ASSIGN_OR_RETURN(const std::optional<Frame> frame, cursor.Take(*header));
    if (frame && !visit(*frame)) break;
  }
  return absl::OkStatus();
}

}  // namespace lapse
