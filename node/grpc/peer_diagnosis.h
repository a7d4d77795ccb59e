#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include "node/options/options.h"

namespace lapse {

// Asks the port that `primary` was given with for `INFO server`. If the answer shows why it cannot
// be followed, says that and the remedy. Takes half a second at most, and less once stopped.
std::optional<std::string> DiagnosePeer(const PrimaryAddress& primary, const std::stop_token& stop);

}  // namespace lapse
