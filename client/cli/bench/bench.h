// `lapse bench`
#pragma once

#include "absl/status/status.h"
#include "client/cli/options/access.h"
#include "client/cli/options/arguments.h"

namespace lapse::cli::bench {

// As ResolveAccess(), but the URL may also name a Redis or a Memcached. It also refuses options
// that do not go together.
absl::Status Resolve(AccessOptions access, Arguments& arguments);

// Prints what it could measure, and then fails if a request did. Defers interrupts.
absl::Status Bench(const Arguments& arguments);

}  // namespace lapse::cli::bench
