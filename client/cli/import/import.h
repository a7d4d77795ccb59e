// `lapse import`
#pragma once

#include "absl/status/status.h"
#include "client/cli/options/arguments.h"

namespace lapse::cli {

// Copies all that it can, and then fails if a key was left behind. Defers interrupts.
absl::Status Import(const Arguments& arguments);

}  // namespace lapse::cli
