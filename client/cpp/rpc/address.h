#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace lapse::sdk::internal {

// Turns HOST[:PORT] into HOST:PORT. An IPv6 host stands in square brackets.
absl::StatusOr<std::string> ParseAddress(std::string_view address);

}  // namespace lapse::sdk::internal
