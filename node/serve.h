#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "node/config/options.h"

namespace lapse {

// Runs a node until SIGTERM, SIGINT or SHUTDOWN. Call it before any thread is started.
absl::Status Serve(Options options, std::vector<std::string> warnings);

}  // namespace lapse
