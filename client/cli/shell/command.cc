// `lapse COMMAND...`
#include <unistd.h>

#include <algorithm>
#include <array>
#include <iostream>

#include "client/cli/shell/command_runner.h"
#include "client/cli/shell/shell.h"
#include "client/cli/terminal/errors.h"
#include "common/check.h"
#include "common/descriptor.h"

namespace lapse::cli {
namespace {

// No node takes a longer value unless it is told to.
constexpr size_t kLongestValueBytes = 512 << 20;

absl::StatusOr<std::string> ReadStandardInput() {
  std::string bytes;
  std::array<char, 1 << 16> chunk{};
  while (bytes.size() <= kLongestValueBytes) {
    const ssize_t size = read(STDIN_FILENO, chunk.data(), chunk.size());
    if (size < 0) return SystemError("read", "standard input");
    if (size == 0) return bytes;
    bytes.append(chunk.data(), size);
  }
  return absl::ResourceExhaustedError("standard input is longer than 512 MiB");
}

bool LooksLikeOption(const std::string& word) { return word.starts_with("--"); }

}  // namespace

absl::Status PrintText(const Arguments& arguments) {
  std::cout << arguments.text;
  return absl::OkStatus();
}

absl::Status RunCommand(const Arguments& arguments) {
  Words command = arguments.command;
  if (arguments.last_word_from_input) {
    LAPSE_ASSIGN_OR_RETURN(command.emplace_back(), ReadStandardInput());
  }
  LAPSE_ASSIGN_OR_RETURN(auto runner, CommandRunner::Open(arguments));
  const absl::StatusOr<std::string> reply = runner.Send(command);
  if (absl::IsInvalidArgument(reply.status()) &&
      std::ranges::any_of(arguments.command, LooksLikeOption)) {
    return WithAdvice(reply.status(),
                      "options go before the command, and `lapse help NAME` explains one");
  }
  if (reply.ok()) std::cout << *reply;
  return reply.status();
}

}  // namespace lapse::cli
