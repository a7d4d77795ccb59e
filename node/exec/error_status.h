#pragma once

#include <string_view>

#include "absl/status/status.h"

namespace lapse {

// The status of a call that got this error reply, with Redis's text.
absl::Status StatusOfError(std::string_view text);

}  // namespace lapse
