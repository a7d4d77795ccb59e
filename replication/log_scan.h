#pragma once

#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "lapse/v1/log.pb.h"
#include "replication/disk.h"
#include "replication/frame.h"

namespace lapse {

struct LogScanVisitor {
  // A file's frames begin at `offset`.
  absl::FunctionRef<void(const std::shared_ptr<File>& file, uint64_t offset)> on_file;
  absl::FunctionRef<absl::Status(const Frame&)> on_frame;
};

// Reads and checks the log files that `manifest` lists, and changes none.
// Returns the length of the last file's torn tail, which is 0 if it has none.
absl::StatusOr<uint64_t> ScanLog(Disk& disk, Disk::Mode mode, const v1::Manifest& manifest,
                                 LogScanVisitor visitor);

}  // namespace lapse
