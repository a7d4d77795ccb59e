#pragma once

#include <optional>
#include <string_view>

#include "absl/status/statusor.h"

namespace lapse::scripts {

// What a first line such as `#!lua flags=no-writes` declares.
struct Declaration {
  bool no_writes = false;
  bool allow_oom = false;
};
// Empty if the script has no such line.
absl::StatusOr<std::optional<Declaration>> ReadDeclaration(std::string_view body);

}  // namespace lapse::scripts
