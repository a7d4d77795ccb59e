#pragma once

#include <ostream>

#include "absl/status/status.h"
#include "replication/disk.h"

namespace lapse {

// Prints a directory's log for a person. It changes nothing, so the node may be running.
absl::Status DumpLog(Disk& disk, std::ostream& out);

}  // namespace lapse
