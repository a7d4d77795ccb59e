// Runs the node's own commands: from the command line, a terminal or a script.
#pragma once

#include "absl/status/status.h"
#include "client/cli/options/arguments.h"

namespace lapse::cli {

absl::Status PrintText(const Arguments& arguments);

absl::Status RunCommand(const Arguments& arguments);
// Runs the commands that are typed on the terminal. One that fails is not its own failure.
absl::Status RunPrompt(const Arguments& arguments);
// Runs the commands on standard input, one a line, and fails at the end if one was refused.
absl::Status RunScript(const Arguments& arguments);

}  // namespace lapse::cli
