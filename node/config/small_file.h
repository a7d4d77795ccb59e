#pragma once

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"

namespace lapse {

inline constexpr size_t kMaxSmallFileBytes = size_t{1} << 20;

// The bytes of a file that configures the node. Errors call it `what`.
absl::StatusOr<std::string> ReadSmallFile(const std::string& path, const std::string& what);

}  // namespace lapse
