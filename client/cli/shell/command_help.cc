#include "client/cli/shell/command_help.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/terminal/color.h"
#include "common/check.h"
#include "common/text.h"

namespace lapse::cli {
namespace {

constexpr const char* kPage =
#include "commands_page.inc"
    ;

constexpr size_t kColumns = 80;

// A row is: | `SYNTAX` | WRITES | SUMMARY |
std::vector<CommandHelp> ReadPage() {
  std::vector<CommandHelp> commands;
  std::string family;
  for (absl::string_view line : absl::StrSplit(kPage, '\n')) {
    if (absl::ConsumePrefix(&line, "## ")) family = std::string(line);
    if (!absl::ConsumePrefix(&line, "| `")) continue;
    const std::vector<std::string> cells =
        absl::StrSplit(absl::StripSuffix(line, " |"), absl::MaxSplits(" | ", 2));
    LAPSE_CHECK(cells.size() == 3);
    const std::string syntax = absl::StrReplaceAll(cells[0], {{"\\|", "|"}, {"`", ""}});
    commands.push_back({.name = absl::AsciiStrToLower(syntax.substr(0, syntax.find(' '))),
                        .family = family,
                        .syntax = syntax,
                        .summary = cells[2]});
  }
  return commands;
}

}  // namespace

const std::vector<CommandHelp>& AllCommands() {
  static const std::vector<CommandHelp> kCommands = ReadPage();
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
