#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "lapse/v1/log.pb.h"
#include "replication/format/disk.h"
#include "replication/format/frame.h"

namespace lapse {

// Intact frames that follow one another in a log file.
struct LogPiece {
  std::shared_ptr<File> file;
  uint64_t file_number = 0;
  uint64_t begin_offset = 0;
  uint64_t end_offset = 0;
  uint64_t start_sequence = 0;  // The one before its first record.
  uint64_t end_sequence = 0;
  bool is_whole_file = false;
};

struct SalvagedLog {
  std::vector<LogPiece> pieces;  // Sequences only rise, but may have gaps.
  // The last record that is known to have been written, intact or not.
  uint64_t last_sequence = 0;
  // The last file is missing or ends in damage, so there may have been more.
  bool end_is_unknown = false;
};

// Finds all that is intact in the log files that `manifest` lists, also beyond damage and missing
// files. It changes none, and fails if one is unreadable or of a newer format.
absl::StatusOr<SalvagedLog> SalvageLog(Disk& disk, const v1::Manifest& manifest);

// Adds what is intact in `file` from `offset` on, as pieces with no file number.
absl::Status SalvageFrom(const std::shared_ptr<File>& file, uint64_t offset, SalvagedLog& log);

// Hands over the piece's frames for as long as `visit` returns true.
absl::Status VisitFrames(const LogPiece& piece, absl::FunctionRef<bool(const Frame&)> visit);

}  // namespace lapse
