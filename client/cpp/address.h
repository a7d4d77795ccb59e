#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace lapse::sdk::internal {

// Turns [lapse://]HOST[:PORT] into HOST:PORT. An IPv6 host stands in square brackets.
absl::StatusOr<std::string> ParseUrl(std::string_view url);

}  // namespace lapse::sdk::internal
