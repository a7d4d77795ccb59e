#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "replication/format/disk.h"
#include "replication/format/frame.h"

namespace lapse {

// The sequences at which a snapshot's first and last chunks were copied. It cannot be loaded
// without the records between them.
struct SnapshotSpan {
  uint64_t first_sequence = 0;
  uint64_t last_sequence = 0;
};

// Reads and checks the snapshot with this number, and changes nothing. Errors, those of
// `on_frame` too, name the file and the offset.
absl::StatusOr<SnapshotSpan> ScanSnapshot(Disk& disk, uint64_t number,
                                          absl::FunctionRef<absl::Status(const Frame&)> on_frame);

}  // namespace lapse
