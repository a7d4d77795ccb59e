// `lapse < FILE`
#include <cstdio>
#include <iostream>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "client/cli/shell/command_runner.h"
#include "client/cli/shell/shell.h"
#include "client/cli/terminal/errors.h"
#include "client/cli/terminal/format.h"
#include "common/check.h"
#include "common/descriptor.h"
#include "common/text.h"

namespace lapse::cli {
namespace {

constexpr size_t kLongestLineBytes = 64 << 20;

// Unset at the end of the input.
absl::StatusOr<std::optional<std::string>> ReadLine() {
  std::string line;
  for (int byte = getchar_unlocked(); byte != '\n'; byte = getchar_unlocked()) {
    if (byte == EOF) {
      if (std::ferror(stdin) != 0) return SystemError("read", "standard input");
      if (line.empty()) return std::nullopt;
      break;
    }
    if (line.size() == kLongestLineBytes) {
      return absl::ResourceExhaustedError("it is longer than 64 MiB");
    }
    line += static_cast<char>(byte);
  }
  if (line.starts_with("\xff\xfe") || line.starts_with("\xfe\xff")) {
    return absl::InvalidArgumentError("the input is in UTF-16; save it as UTF-8");
  }
  // Files that were joined have a byte order mark at the start of each.
  if (line.starts_with("\xef\xbb\xbf")) line.erase(0, 3);
  return line;
}

absl::Status StopAt(int64_t line, const absl::Status& error) {
  return WithContext(error, absl::StrCat("stopped at line ", line));
}

}  // namespace

absl::Status RunScript(const Arguments& arguments) {
  LAPSE_ASSIGN_OR_RETURN(auto runner, CommandRunner::Open(arguments));
  int64_t failures = 0;
  for (int64_t number = 1; std::cout; ++number) {
    const absl::StatusOr<std::optional<std::string>> line = ReadLine();
    if (!line.ok()) return StopAt(number, line.status());
    if (!line->has_value()) break;
    const absl::StatusOr<Words> command = SplitLine(**line);
    // It may have been meant as a SELECT, or as the start of a value with several lines.
    if (!command.ok()) return StopAt(number, command.status());
    if (command->empty()) continue;
    if (IsQuit(*command)) break;
    const absl::StatusOr<std::string> reply = runner.Run(*command);
    if (reply.ok()) {
      std::cout << *reply << std::flush;  // The writer of the input may be waiting for this.
      continue;
    }
    const absl::Status& status = reply.status();
    // The lines after it would fail alike or, after a SELECT, go to the wrong database.
    if (ExitCodeOf(status) != kFailed || ChangesState(*command)) return StopAt(number, status);
    // They would run one by one, even if a DISCARD follows.
    if (EqualsIgnoreCase(command->front(), "multi")) return StopAt(number, status);
    Complain(status, arguments.json(), number);
    ++failures;
  }
  if (failures == 0) return absl::OkStatus();
  return absl::AbortedError(CountOf(failures, "command") + " failed");
}

}  // namespace lapse::cli
