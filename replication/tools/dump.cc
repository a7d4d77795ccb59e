#include "replication/tools/dump.h"

#include <optional>
#include <vector>

#include "absl/strings/str_format.h"
#include "common/check.h"
#include "replication/format/frame_file.h"
#include "replication/format/manifest.h"
#include "replication/format/record.h"
#include "replication/log/log_scan.h"

namespace lapse {
namespace {

absl::Status CheckOutput(const std::ostream& out) {
  return out ? absl::OkStatus() : absl::UnavailableError("cannot write the output");
}

}  // namespace

absl::Status DumpFrame(const Frame& frame, std::ostream& out, uint64_t max_records) {
  std::vector<Record> records;
  LAPSE_RETURN_IF_ERROR(DecodeBatch(frame.payload(), records));
  if (records.size() > max_records) records.resize(max_records);
  const std::string time = FormatUnixMillis(static_cast<int64_t>(frame.header.detail));
  uint64_t sequence = frame.header.sequence;
  for (const Record& record : records) {
    out << ++sequence << " " << time << (record.joins_previous ? " + " : " ")
        << Describe(record.change) << "\n";
  }
  return absl::OkStatus();
}

absl::Status DumpLogFile(const File& file, std::ostream& out) {
  LAPSE_ASSIGN_OR_RETURN(FrameFileReader reader, FrameFileReader::Open(file, "log"));
  while (out) {
    LAPSE_ASSIGN_OR_RETURN(const std::optional<Frame> frame, reader.Next());
    if (!frame) break;
    LAPSE_RETURN_IF_ERROR(DumpFrame(*frame, out));
  }
  return CheckOutput(out.flush());
}

absl::Status DumpLog(Disk& disk, std::ostream& out) {
  LAPSE_ASSIGN_OR_RETURN(const v1::Manifest manifest, ReadManifest(disk));
  if (manifest.snapshot_number() != 0) {
    out << "# Earlier data is in " << SnapshotFileName(manifest.snapshot_number()) << "\n";
  }
  auto epoch = manifest.history().epochs().begin();
  const auto print_epochs_through = [&](uint64_t sequence) {
    for (; epoch != manifest.history().epochs().end() && epoch->start_sequence() <= sequence;
         ++epoch) {
      out << absl::StreamFormat("# Epoch %d (%016x) begins after record %d\n", epoch->number(),
                                epoch->id(), epoch->start_sequence());
    }
  };
  const auto print_frame = [&](const Frame& frame) {
    print_epochs_through(frame.header.sequence);
    LAPSE_RETURN_IF_ERROR(DumpFrame(frame, out));
    return CheckOutput(out);
  };
  LAPSE_ASSIGN_OR_RETURN(const ScannedLog scanned, ScanLog(disk, manifest, print_frame));
  print_epochs_through(UINT64_MAX);
  uint64_t torn_bytes = 0;
  for (const TornTail& torn : scanned.torn_tails) torn_bytes += torn.bytes;
  if (torn_bytes > 0) out << "# The last " << torn_bytes << " bytes are an unfinished write\n";
  return CheckOutput(out.flush());
}

}  // namespace lapse
