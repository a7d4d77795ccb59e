#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "node/config/options.h"

namespace lapse {

// Reads `[FILE] [--option value...]`. An error has a line for each line or flag at fault.
// `warnings`, if given, gets what the operator should know although the node can start.
absl::StatusOr<Options> ReadStartupOptions(std::span<const std::string> arguments,
                                           std::vector<std::string>* warnings = nullptr);

// What `lapsed --help` prints.
std::string Usage();

}  // namespace lapse
