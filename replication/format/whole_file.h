#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "replication/format/disk.h"

namespace lapse {

// Creates or replaces a file in `dir`, durably, and whole or not at all.
absl::Status WriteWholeFile(Disk& disk, const std::string& name, std::string_view bytes);

// Makes the file `name` of `heading` and the bytes of `source` from `begin` to `end`, and syncs it.
// After a failure it removes the file, which would pass for a whole copy and may fill the disk.
absl::Status CopyToFile(const File& source, uint64_t begin, uint64_t end, Disk& disk,
                        const std::string& name, std::string_view heading = "");

}  // namespace lapse
