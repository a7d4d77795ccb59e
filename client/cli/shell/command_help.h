// The node's commands, as docs/commands.md listed them when this program was built.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace lapse::cli {

struct CommandHelp {
  std::string name;  // In lower case.
  std::string family;
  std::string syntax;  // With the name.
  std::string summary;
};

const std::vector<CommandHelp>& AllCommands();

// Their names, by family.
std::string ListCommands();

// A command's syntax and summary. Ignores case.
absl::StatusOr<std::string> DescribeCommand(std::string_view name);

}  // namespace lapse::cli
