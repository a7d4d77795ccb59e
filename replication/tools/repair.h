#pragma once

#include <cstdint>
#include <ostream>

#include "absl/status/status.h"
#include "replication/format/disk.h"

namespace lapse {

// Makes a directory whose log is damaged fit to start from, and tells `out` what that cost. It
// keeps a copy of each file that it changes, and a crash leaves either the old log or the new.
// It changes nothing if the files are healthy, in use or beyond repair. It loads the data to
// check it, which must use fewer than `databases`.
//
// The history stays as it is. What is left is a prefix of it, from which a replica can resume,
// and a primary begins a new epoch there, so that the dropped records lie on no history.
absl::Status RepairLog(Disk& disk, uint32_t databases, std::ostream& out);

}  // namespace lapse
