#pragma once

#include <cstdint>
#include <ostream>

#include "absl/status/status.h"
#include "replication/format/disk.h"
#include "replication/format/frame.h"

namespace lapse {

// Prints a directory's log for a person. It changes nothing, so the node may be running.
absl::Status DumpLog(Disk& disk, std::ostream& out);

// The same for one log file, such as one of writes that were set aside.
absl::Status DumpLogFile(const File& file, std::ostream& out);

// Prints the first records of a log frame, one a line.
absl::Status DumpFrame(const Frame& frame, std::ostream& out, uint64_t max_records = UINT64_MAX);

}  // namespace lapse
