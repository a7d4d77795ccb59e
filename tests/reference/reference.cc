// Prints docs/commands.md or docs/options.md from the tables that the node runs on.
#include <cstdlib>
#include <iostream>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "common/text.h"
#include "node/commands/all_commands.h"
#include "node/config/option_table.h"

namespace lapse {
namespace {

std::string Code(const std::string& text) {
  if (text.empty()) return "";
  return absl::StrCat("`", absl::StrReplaceAll(absl::StripAsciiWhitespace(text), {{"|", "\\|"}}),
                      "`");
}

void PrintCommands() {
  std::cout << "# Commands\n\n"
               "They work over RESP and, unless they need a connection of their own, through the\n"
               "`Command` RPC and in `lapse`. Replicas refuse the writes. Some\n"
               "[differ from Redis's](redis.md).\n";
  std::string_view family;
  for (const Command& command : AllCommands().rows()) {
    if (family != command.family) {
      family = command.family;
      std::cout << "\n## " << family << "\n\n| Command | Writes | What it does |\n|---|---|---|\n";
    }
    const std::string name = absl::AsciiStrToUpper(ToAbsl(command.name));
    std::cout << "| " << Code(name + " " + command.syntax) << " | "
              << (command.writes()                  ? "yes"
                  : command.Has(Command::kMayWrite) ? "may"
                                                    : "")
              << " | " << command.summary << " |\n";
  }
}

void PrintOptions() {
  std::cout << "# Options\n\n"
               "[Configuration](configuration.md) shows how to set them. `CONFIG SET` changes\n"
               "those marked live.\n\n"
               "| Option | Values | Default | Live | Meaning |\n|---|---|---|---|---|\n";
  const Options defaults;
  for (const Option& option : AllOptions()) {
    std::cout << "| " << Code(option.name) << " | " << Code(option.value.syntax) << " | "
              << (option.default_text != nullptr ? option.default_text
                                                 : Code(option.value.format(defaults)))
              << " | " << (option.set == Option::Set::kAnyTime ? "yes" : "") << " | "
              << option.summary
              << (*option.alias != '\0' ? " Also " + Code(option.alias) + "." : "") << " |\n";
  }
}

}  // namespace
}  // namespace lapse

int main(int argc, char** argv) {
  const std::string_view page = argc == 2 ? argv[1] : "";
  if (page != "commands" && page != "options") {
    std::cerr << "usage: reference commands|options\n";
    return EXIT_FAILURE;
  }
  std::cout << "<!-- Made by: build/release/bin/reference " << page << " -->\n";
  (page == "commands" ? lapse::PrintCommands : lapse::PrintOptions)();
  return EXIT_SUCCESS;
}
