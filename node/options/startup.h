#pragma once

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "node/options/options.h"

namespace lapse {

// Reads `[FILE] [--option value...]`. An error names the line or flag at fault.
absl::StatusOr<Options> ReadStartupOptions(std::span<const std::string> arguments);

// What `lapsed --help` prints.
std::string Usage();

}  // namespace lapse
