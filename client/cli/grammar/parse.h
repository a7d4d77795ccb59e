#pragma once

#include "absl/status/status.h"
#include "client/cli/options/arguments.h"

namespace lapse::cli {

// After an error, only `arguments.style` counts.
absl::Status ParseArguments(int argc, const char* const* argv, Arguments& arguments);

}  // namespace lapse::cli
