#include "client/cli/shell/command_help.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "client/cli/terminal/color.h"
#include "common/text.h"

namespace lapse::cli {
namespace {

constexpr size_t kColumns = 80;

}  // namespace

std::span<const CommandHelp> AllCommands() {
  static const auto kCommands = std::to_array<CommandHelp>({
#include "command_help.inc"
  });
  return kCommands;
}

std::string ListCommands() {
  std::string text;
  std::string family;
  size_t column = 0;
  for (const CommandHelp& command : AllCommands()) {
    if (command.family != family) {
      family = command.family;
      absl::StrAppend(&text, text.empty() ? "" : "\n", Paint(Color::kBold, family));
      column = kColumns;
    }
    if (column + command.name.size() >= kColumns) {
      text += "\n ";
      column = 1;
    }
    absl::StrAppend(&text, " ", command.name);
    column += 1 + command.name.size();
  }
  return text + '\n';
}

absl::StatusOr<std::string> DescribeCommand(std::string_view name) {
  for (const CommandHelp& command : AllCommands()) {
    if (!EqualsIgnoreCase(command.name, name)) continue;
    return absl::StrCat(Paint(Color::kBold, command.syntax), "\n  ", command.summary, "\n");
  }
  return absl::NotFoundError("there is no such command; `help commands` lists them");
}

}  // namespace lapse::cli
