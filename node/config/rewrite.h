#pragma once

#include "absl/status/status.h"
#include "node/config/options.h"

namespace lapse {

// Edits `options.config_file` so that reading it gives `options`. It changes only the lines of
// options that differ, and never an included file. Requires: calls do not overlap.
absl::Status RewriteConfigFile(const Options& options);

}  // namespace lapse
