// Which server to load, and in which protocol.
#pragma once

#include "absl/status/status.h"
#include "client/cli/options/access.h"
#include "client/cli/options/arguments.h"

namespace lapse::cli::bench {

// As ResolveAccess(), but the URL may also name a Redis or a Memcached. It also refuses options
// that do not go together.
absl::Status Resolve(AccessOptions access, Arguments& arguments);

}  // namespace lapse::cli::bench
