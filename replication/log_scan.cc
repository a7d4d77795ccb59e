#include "replication/log_scan.h"

#include <optional>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "replication/frame_file.h"
#include "replication/manifest.h"

namespace lapse {

absl::StatusOr<uint64_t> ScanLog(Disk& disk, Disk::Mode mode, const v1::Manifest& manifest,
                                 LogScanVisitor visitor) {
  for (int i = 0; i < manifest.log_files_size(); ++i) {
    const bool last = i + 1 == manifest.log_files_size();
    LAPSE_ASSIGN_OR_RETURN(const std::shared_ptr<File> file,
                           disk.Open(LogFileName(manifest.log_files(i).number()), mode));
    LAPSE_ASSIGN_OR_RETURN(FrameFileReader reader, FrameFileReader::Open(*file, "log"));
    visitor.on_file(file, reader.offset());
    uint64_t sequence = manifest.log_files(i).start_sequence();
    while (true) {
      const uint64_t offset = reader.offset();
      const absl::StatusOr<std::optional<Frame>> next = reader.Next();
      if (!next.ok()) {
        LAPSE_ASSIGN_OR_RETURN(const bool torn, reader.AtTornTail());
        if (torn && last) return reader.file_bytes() - offset;
        return next.status();
      }
      const std::optional<Frame>& frame = *next;
      if (!frame) break;
      if (frame->header.kind != FrameKind::kLog || frame->header.sequence != sequence) {
        return reader.Damage(offset, absl::StrCat("record ", sequence + 1, " should come next"));
      }
      LAPSE_RETURN_IF_ERROR(visitor.on_frame(*frame));
      sequence = frame->header.end_sequence();
    }
    if (!last && sequence != manifest.log_files(i + 1).start_sequence()) {
      return reader.Damage(reader.offset(), "it does not end where the next log file starts");
    }
  }
  return 0;
}

}  // namespace lapse
