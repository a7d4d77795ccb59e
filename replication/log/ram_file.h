#pragma once

#include <memory>

#include "replication/format/disk.h"

namespace lapse {

// An empty file in the process's own memory, for a log that no restart reads.
std::unique_ptr<File> NewRamFile();

}  // namespace lapse
