#include "replication/snapshot/snapshot_scan.h"

#include <optional>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "common/text.h"
#include "replication/format/frame_file.h"
#include "replication/format/manifest.h"

namespace lapse {

absl::StatusOr<SnapshotSpan> ScanSnapshot(Disk& disk, uint64_t number,
                                          absl::FunctionRef<absl::Status(const Frame&)> on_frame) {
  LAPSE_ASSIGN_OR_RETURN(const auto file, disk.Open(SnapshotFileName(number), Disk::Mode::kRead));
  LAPSE_ASSIGN_OR_RETURN(FrameFileReader reader, FrameFileReader::Open(*file, "snapshot"));
  SnapshotSpan span;
  for (bool first = true;; first = false) {
    const uint64_t offset = reader.offset();
    LAPSE_ASSIGN_OR_RETURN(const std::optional<Frame> frame, reader.Next());
    if (!frame) return reader.Damage(offset, "the snapshot ends early");
    const FrameHeader& header = frame->header;
    if (header.sequence < span.last_sequence) {
      return reader.Damage(offset, "its frames are out of order");
    }
    if (first) span.first_sequence = header.sequence;
    span.last_sequence = header.sequence;
    if (const absl::Status status = on_frame(*frame); !status.ok()) {
      return WithContext(status, absl::StrCat(file->path(), " at offset ", offset));
    }
    if (header.kind == FrameKind::kChunkEnd && header.detail == UINT64_MAX) return span;
  }
}

}  // namespace lapse
