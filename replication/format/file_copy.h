#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "replication/format/disk.h"

namespace lapse {

// Fills `bytes`, or fails.
using ByteSource = absl::FunctionRef<absl::Status(uint64_t offset, std::span<char> bytes)>;

// Makes the file `name` of `heading` and the bytes of `source` from `begin` to `end`, and syncs it.
// After a failure it removes the file, which would pass for a whole copy and may fill the disk.
absl::Status CopyToFile(ByteSource source, uint64_t begin, uint64_t end, Disk& disk,
                        const std::string& name, std::string_view heading = "");
absl::Status CopyToFile(const File& source, uint64_t begin, uint64_t end, Disk& disk,
                        const std::string& name, std::string_view heading = "");

}  // namespace lapse
