// `lapse`, on a terminal.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <future>
#include <iostream>
#include <set>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "client/cli/options/access.h"
#include "client/cli/shell/command_help.h"
#include "client/cli/shell/command_runner.h"
#include "client/cli/shell/history.h"
#include "client/cli/shell/line_editor.h"
#include "client/cli/shell/shell.h"
#include "client/cli/terminal/errors.h"
#include "common/check.h"
#include "common/text.h"

namespace lapse::cli {
namespace {

constexpr auto kInterruptCheckPeriod = std::chrono::milliseconds(20);

constexpr const char* kHelp = R"(Type a command, such as: set greeting "hello\n" ex 60
  help NAME      How to write a command
  help commands  The names of them all, which Tab completes
  select N       Use another database
  auth           Ask for the password, and log in
  clear          Clear the screen
  quit           Leave, as Ctrl-D does
Ctrl-R searches the history, and Ctrl-C drops the line or stops waiting for a reply.
)";

std::atomic<bool> interrupted = false;

void NoteInterrupt(int /*number*/) { interrupted = true; }

// Sorted.
std::vector<std::string> Names() {
  std::set<std::string> names = {"auth", "clear", "exit", "help", "quit"};
  for (const CommandHelp& command : AllCommands()) names.insert(command.name);
  return {names.begin(), names.end()};
}

absl::StatusOr<std::string> Help(const Words& words) {
  if (words.size() == 1) return kHelp;
  return words[1] == "commands" ? ListCommands() : DescribeCommand(words[1]);
}

// A call cannot be cancelled, so it runs on a copy of the runner, which Ctrl-C abandons.
absl::StatusOr<std::string> RunUntilInterrupted(CommandRunner& runner, const Words& command) {
  using Outcome = std::pair<CommandRunner, absl::StatusOr<std::string>>;
  std::packaged_task<Outcome()> call([copy = runner, command]() mutable {
    absl::StatusOr<std::string> reply = copy.Run(command);
    return Outcome(std::move(copy), std::move(reply));
  });
  std::future<Outcome> future = call.get_future();
  std::thread caller(std::move(call));
  while (future.wait_for(kInterruptCheckPeriod) != std::future_status::ready) {
    if (!interrupted) continue;
    caller.detach();
    std::cerr << '\n';
    return absl::CancelledError("stopped waiting; the command may still run");
  }
  caller.join();
  Outcome outcome = future.get();
  runner = std::move(outcome.first);
  return std::move(outcome.second);
}

absl::StatusOr<std::string> Answer(CommandRunner& runner, Words command) {
  if (EqualsIgnoreCase(command.front(), "help")) return Help(command);
  if (EqualsIgnoreCase(command.front(), "clear")) return "\x1b[H\x1b[2J";
  if (EqualsIgnoreCase(command.front(), "auth") && command.size() == 1) {
    LAPSE_ASSIGN_OR_RETURN(command.emplace_back(), AskForPassword());
  }
  return RunUntilInterrupted(runner, command);
}

// A line that is no command may be a password, typed in the wrong place.
bool IsFitForFile(const std::string& line, const Words& command) {
  return !line.starts_with(' ') &&
         std::ranges::binary_search(Names(), absl::AsciiStrToLower(command.front()));
}

void Report(const absl::Status& status, bool json) {
  if (status.ok()) return;
  const bool no_password =
      absl::IsUnauthenticated(status) && absl::StrContains(status.message(), "NOAUTH");
  Complain(no_password ? WithAdvice(status, "type `auth` to log in") : status, json);
}

}  // namespace

absl::Status RunPrompt(const Arguments& arguments) {
  const bool json = arguments.json();
  LAPSE_ASSIGN_OR_RETURN(auto runner, CommandRunner::Open(arguments));
  // The prompt opens all the same, since the node may come up and AUTH may follow.
  Report(runner.Probe(), json);

  std::signal(SIGINT, NoteInterrupt);
  std::string history_path = HistoryPath();
  LineEditor editor(Names(), LoadHistory(history_path));
  while (std::cout.flush()) {
    interrupted = false;
    const std::optional<std::string> line = editor.Read(runner.Prompt());
    if (!line.has_value()) break;
    const absl::StatusOr<Words> command = SplitLine(*line);
    if (command.ok() && command->empty()) continue;
    if (command.ok() && IsQuit(*command)) break;

    if (!MayHoldSecret(*line)) {
      editor.Remember(*line);
      if (!history_path.empty() && command.ok() && IsFitForFile(*line, *command)) {
        const absl::Status saved = SaveToHistory(history_path, *line);
        Report(WithContext(saved, "the history will not be saved"), json);
        if (!saved.ok()) history_path.clear();
      }
    }
    const absl::StatusOr<std::string> reply =
        command.ok() ? Answer(runner, *command) : command.status();
    if (reply.ok()) std::cout << *reply << std::flush;
    Report(reply.status(), json);
  }
  return absl::OkStatus();
}

}  // namespace lapse::cli
