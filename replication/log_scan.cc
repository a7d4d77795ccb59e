#include "replication/log_scan.h"

#include <optional>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "replication/frame_file.h"
#include "replication/manifest.h"

namespace lapse {

absl::StatusOr<ScannedLog> ScanLog(Disk& disk, Disk::Mode mode, const v1::Manifest& manifest,
                                   LogScanVisitor visitor) {
  const auto& listed = manifest.log_files();
  ScannedLog scanned;
  uint64_t sequence = listed.empty() ? 0 : listed[0].start_sequence();
  for (int i = 0; i < listed.size(); ++i) {
    // A file is known to be whole once the next one is confirmed.
    const bool may_be_torn = i + 1 == listed.size() || listed[i + 1].unconfirmed();
    LAPSE_ASSIGN_OR_RETURN(const std::shared_ptr<File> file,
                           disk.Open(LogFileName(listed[i].number()), mode));
    LAPSE_ASSIGN_OR_RETURN(FrameFileReader reader, FrameFileReader::Open(*file, "log"));
    visitor.on_file(file, reader.offset());
    scanned.last_start_sequence = sequence;
    while (true) {
      const uint64_t offset = reader.offset();
      const absl::StatusOr<std::optional<Frame>> next = reader.Next();
      bool torn = false;
      if (!next.ok()) {
        LAPSE_ASSIGN_OR_RETURN(torn, reader.AtTornTail());
        if (!torn || !may_be_torn) return next.status();
      } else if (!next->has_value()) {
        break;
      } else if ((*next)->header.end_sequence() <= (*next)->header.sequence) {
        return reader.Damage(offset, "a frame holds no records");
      } else if (const FrameHeader& header = (*next)->header;
                 header.kind != FrameKind::kLog || header.sequence != sequence) {
        // The end of the file before was lost, so none of this one can follow it.
        torn = listed[i].unconfirmed() && sequence == scanned.last_start_sequence &&
               header.sequence > sequence;
        if (!torn) {
          return reader.Damage(offset, absl::StrCat("record ", sequence + 1, " should come next"));
        }
      }
      if (torn) {
        scanned.torn_bytes += reader.file_bytes() - offset;
        break;
      }
      LAPSE_RETURN_IF_ERROR(visitor.on_frame(**next));
      sequence = (*next)->header.end_sequence();
    }
    if (!may_be_torn && sequence != listed[i + 1].start_sequence()) {
      return reader.Damage(reader.offset(), "it does not end where the next log file starts");
    }
  }
  scanned.end_sequence = sequence;
  return scanned;
}

absl::StatusOr<ScannedLog> ScanLog(Disk& disk, const v1::Manifest& manifest,
                                   FrameVisitor on_frame) {
  return ScanLog(disk, Disk::Mode::kRead, manifest, {[](const auto&, uint64_t) {}, on_frame});
}

}  // namespace lapse
