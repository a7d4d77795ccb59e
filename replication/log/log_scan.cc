#include "replication/log/log_scan.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "replication/format/frame_file.h"
#include "replication/format/manifest.h"

namespace lapse {
namespace {

struct OpenedLog {
  std::shared_ptr<File> file;
  FrameFileReader reader;
};

absl::StatusOr<OpenedLog> OpenLog(Disk& disk, Disk::Mode mode, const v1::LogFile& listed) {
  LAPSE_ASSIGN_OR_RETURN(std::shared_ptr<File> file, disk.Open(LogFileName(listed.number()), mode));
  LAPSE_ASSIGN_OR_RETURN(FrameFileReader reader, FrameFileReader::Open(*file, "log"));
  return OpenedLog{std::move(file), std::move(reader)};
}

// Where a file's frames stop counting.
struct FramesEnd {
  uint64_t offset = 0;
  // What is wrong there, if anything. A crash can have done it, unless that part was synced.
  absl::Status flaw;
};

// Goes through the frames that follow `sequence`, and advances it.
absl::StatusOr<FramesEnd> ScanFrames(FrameFileReader& reader, bool unconfirmed,
                                     FrameVisitor on_frame, uint64_t& sequence) {
  for (bool first = true;; first = false) {
    const uint64_t offset = reader.offset();
    const absl::StatusOr<std::optional<Frame>> next = reader.Next();
    if (!next.ok() && !reader.at_bad_frame()) return next.status();
    if (!next.ok() || !next->has_value()) return FramesEnd{offset, next.status()};
    const FrameHeader& header = (*next)->header;
    const auto gap = [&] {
      return reader.Damage(offset, absl::StrCat("record ", sequence + 1, " should come next"));
    };
    // The end of the file before was lost, so none of this one can follow it.
    if (first && unconfirmed && header.sequence > sequence) return FramesEnd{offset, gap()};
    if (header.sequence != sequence) return gap();
    if (header.kind == FrameKind::kSyncMark) {
      // If anything follows, the write that should have replaced it was lost.
      return FramesEnd{offset, reader.offset() == reader.file_bytes() ? absl::OkStatus() : gap()};
    }
    if (header.kind != FrameKind::kLog) return gap();
    if (header.end_sequence() <= sequence) return reader.Damage(offset, "a frame holds no records");
    LAPSE_RETURN_IF_ERROR(on_frame(**next));
    sequence = header.end_sequence();
  }
}

// The last record that any intact header from `offset` to `end` says was synced.
absl::StatusOr<uint64_t> SyncedSequence(const File& file, uint64_t offset, uint64_t end) {
  uint64_t synced = 0;
  for (FrameFileReader reader(file, offset, end); !reader.done();) {
    LAPSE_ASSIGN_OR_RETURN(const std::optional<FrameHeader> header, reader.PeekLogHeader());
    if (header) synced = std::max(synced, header->synced_sequence());
    // A value may hold anything, so a payload is skipped if its size is known.
    reader.Skip(header ? header->frame_bytes() : 1);
  }
  return synced;
}

}  // namespace

absl::StatusOr<ScannedLog> ScanLog(Disk& disk, const v1::Manifest& manifest, FrameVisitor on_frame,
                                   Disk::Mode mode, const FileVisitor& on_file) {
  const auto& listed = manifest.log_files();
  // The newest first, so that in a running node's log none is seen to be ahead of the one before.
  std::vector<absl::StatusOr<OpenedLog>> opened;
  for (int i = listed.size() - 1; i >= 0; --i) opened.push_back(OpenLog(disk, mode, listed[i]));
  ScannedLog scanned;
  uint64_t& sequence = scanned.end_sequence;
  sequence = listed.empty() ? 0 : listed[0].start_sequence();
  for (int i = 0; i < listed.size(); ++i, opened.pop_back()) {
    LAPSE_RETURN_IF_ERROR(opened.back().status());
    auto& [file, reader] = *opened.back();
    if (on_file) on_file(file, reader.offset());
    scanned.last_start_sequence = sequence;
    LAPSE_ASSIGN_OR_RETURN(const FramesEnd end,
                           ScanFrames(reader, listed[i].unconfirmed(), on_frame, sequence));
    scanned.last_end_offset = end.offset;
    scanned.last_format_version = reader.version();
    // A file is known to be whole once the next one is confirmed.
    if (i + 1 < listed.size() && !listed[i + 1].unconfirmed()) {
      LAPSE_RETURN_IF_ERROR(end.flaw);
      if (sequence != listed[i + 1].start_sequence()) {
        return reader.Damage(end.offset, "it does not end where the next log file starts");
      }
    } else if (!end.flaw.ok()) {
      LAPSE_ASSIGN_OR_RETURN(const uint64_t synced,
                             SyncedSequence(*file, end.offset, reader.file_bytes()));
      if (synced > sequence) return end.flaw;
      scanned.torn_tails.push_back({file, end.offset, reader.file_bytes() - end.offset});
    }
  }
  return scanned;
}

}  // namespace lapse
