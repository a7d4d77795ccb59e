#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace lapse {

// Gives an existing file new contents, durably, and whole or not at all. It follows symbolic
// links, and keeps the permissions, the group and, if the process may, the owner.
absl::Status ReplaceFile(const std::string& path, std::string_view bytes);

}  // namespace lapse
