#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "lapse/v1/log.pb.h"
#include "replication/format/disk.h"
#include "replication/format/frame.h"

namespace lapse {

using FrameVisitor = absl::FunctionRef<absl::Status(const Frame&)>;

inline absl::Status AcceptFrame(const Frame& /*frame*/) { return absl::OkStatus(); }

// The file's frames begin at `offset`.
using FileVisitor = std::function<void(const std::shared_ptr<File>& file, uint64_t offset)>;

// The end of a file, from the first write that a crash did not leave whole.
struct TornTail {
  std::shared_ptr<File> file;
  uint64_t offset = 0;
  uint64_t bytes = 0;
};

struct ScannedLog {
  // That of the last record that counts, or with none, the one at which the log starts.
  uint64_t end_sequence = 0;
  std::vector<TornTail> torn_tails;
  // The manifest does not know this of a file that is unconfirmed.
  uint64_t last_start_sequence = 0;
  // Where the frames that count end in the last file.
  uint64_t last_end_offset = 0;
  uint32_t last_format_version = 0;
};

// Reads and checks the log files that `manifest` lists, and changes none.
absl::StatusOr<ScannedLog> ScanLog(Disk& disk, const v1::Manifest& manifest,
                                   FrameVisitor on_frame = AcceptFrame,
                                   Disk::Mode mode = Disk::Mode::kRead,
                                   const FileVisitor& on_file = {});

}  // namespace lapse
