// `lapse bench`
#pragma once

#include "absl/status/status.h"
#include "client/cli/options/arguments.h"

namespace lapse::cli::bench {

// Prints what it could measure, and then fails if a request did. Defers interrupts.
absl::Status Bench(const Arguments& arguments);

}  // namespace lapse::cli::bench
