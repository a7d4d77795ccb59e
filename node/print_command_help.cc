// Prints the table of commands as C++ initializers, which the build compiles into the CLI's help.
#include <iostream>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "node/commands/all_commands.h"

int main() {
  for (const lapse::Command& command : lapse::AllCommands().rows()) {
    const std::string name(command.name);
    std::string syntax = absl::AsciiStrToUpper(name) + " " + command.syntax;
    absl::StripTrailingAsciiWhitespace(&syntax);
    std::cout << '{';
    for (const char* field : {name.c_str(), command.family, syntax.c_str(), command.summary}) {
      std::cout << '"' << absl::CEscape(field) << "\",";
    }
    std::cout << "},\n";
  }
}
