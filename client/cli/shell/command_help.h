// The node's commands, as its table had them when this program was built.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace lapse::cli {

struct CommandHelp {
  std::string name;  // In lower case.
  std::string family;
  std::string syntax;  // With the name.
  std::string summary;
};

std::span<const CommandHelp> AllCommands();

// Their names, by family.
std::string ListCommands();

// A command's syntax and summary. Ignores case.
absl::StatusOr<std::string> DescribeCommand(std::string_view name);

}  // namespace lapse::cli
