#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "replication/disk.h"

namespace lapse {

// Makes the file `name` of `heading` and the bytes of `source` from `begin` to `end`, and syncs it.
absl::Status CopyToFile(const File& source, uint64_t begin, uint64_t end, Disk& disk,
                        const std::string& name, std::string_view heading = "");

}  // namespace lapse
