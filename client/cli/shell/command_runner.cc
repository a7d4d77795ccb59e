#include "client/cli/shell/command_runner.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cli/cluster/cluster.h"
#include "client/cli/terminal/format.h"
#include "client/cli/terminal/json.h"
#include "common/check.h"
#include "common/text.h"
#include "common/words.h"

namespace lapse::cli {
namespace {

bool Is(const Words& command, std::string_view name) {
  return EqualsIgnoreCase(command.front(), name);
}

// Whether its reply is lines for a person to read.
bool GivesReport(const Words& command) {
  if (command.size() < 2 || !Is(command, "client")) return Is(command, "info");
  return EqualsIgnoreCase(command[1], "list");
}

absl::StatusOr<sdk::Position> ParseAfter(const std::string& word) {
  if (EqualsIgnoreCase(word, "none")) return sdk::Position();
  return sdk::ParseToken(word);
}

absl::StatusOr<std::optional<absl::Duration>> ParseStaleness(const std::string& word) {
  if (EqualsIgnoreCase(word, "default")) return std::nullopt;
  if (EqualsIgnoreCase(word, "none")) return absl::InfiniteDuration();
  if (const auto ms = ParseInteger(word); ms.has_value() && *ms >= 0) {
    return absl::Milliseconds(*ms);
  }
  return absl::InvalidArgumentError(
      "ERR the limit must be milliseconds from 0 up, NONE or DEFAULT");
}

}  // namespace

absl::StatusOr<Words> SplitLine(std::string_view line) {
  if (absl::StartsWith(absl::StripLeadingAsciiWhitespace(ToAbsl(line)), "#")) return Words();
  std::optional<Words> words = SplitWords(line);
  if (words.has_value()) return *std::move(words);
  return absl::InvalidArgumentError("a quote is left open, or has no blank after it");
}

bool ChangesState(const Words& command) {
  constexpr std::array kNames = {"select", "auth", "lapse.after", "lapse.staleness"};
  return std::ranges::any_of(kNames, [&](const char* name) { return Is(command, name); });
}

bool IsQuit(const Words& command) { return Is(command, "quit") || Is(command, "exit"); }

absl::StatusOr<CommandRunner> CommandRunner::Open(const Arguments& arguments) {
  LAPSE_ASSIGN_OR_RETURN(auto client,
                         sdk::Client::ConnectToNode(arguments.address, arguments.client));
  return CommandRunner(arguments, std::move(client));
}

CommandRunner::CommandRunner(const Arguments& arguments, sdk::Client client)
    : address_(arguments.address),
      options_(arguments.client),
      style_(arguments.style),
      print_token_(arguments.print_token),
      client_(std::move(client)) {}

absl::StatusOr<std::string> CommandRunner::Run(const Words& command) {
  if (!ChangesState(command)) return Send(command);
  LAPSE_RETURN_IF_ERROR(ChangeState(command));
  client_ = client_.WithDatabase(options_.database).WithBound(options_.bound);
  return Format(command, {.kind = sdk::Value::Kind::kStatus, .bytes = "OK"});
}

absl::StatusOr<std::string> CommandRunner::Send(const Words& command) {
  LAPSE_ASSIGN_OR_RETURN(const sdk::Value reply, client_.Command(command, &position_));
  return Format(command, reply);
}

absl::Status CommandRunner::Probe() const {
  return AskForStatus(address_, options_).status.status();
}

std::string CommandRunner::Prompt() const {
  if (options_.database == 0) return address_ + "> ";
  return absl::StrCat(address_, "[", options_.database, "]> ");
}

absl::Status CommandRunner::ChangeState(const Words& command) {
  if (command.size() != 2 && !(command.size() == 3 && Is(command, "auth"))) {
    return absl::InvalidArgumentError(absl::StrCat("ERR wrong number of arguments for '",
                                                   absl::AsciiStrToLower(command.front()),
                                                   "' command"));
  }
  if (Is(command, "auth")) return LogIn(command);
  if (Is(command, "select")) return Select(command[1]);
  if (Is(command, "lapse.after")) {
    LAPSE_ASSIGN_OR_RETURN(options_.bound.after, ParseAfter(command[1]));
  } else {
    LAPSE_ASSIGN_OR_RETURN(options_.bound.max_staleness, ParseStaleness(command[1]));
  }
  return absl::OkStatus();
}

absl::Status CommandRunner::Select(const std::string& word) {
  const std::optional<int64_t> number = ParseInteger(word);
  if (!number.has_value() || *number < 0 || *number > std::numeric_limits<int32_t>::max()) {
    return absl::InvalidArgumentError("ERR " + Quoted(word) + " is not the number of a database");
  }
  const auto database = static_cast<uint32_t>(*number);
  // Only the node knows how many it has.
  LAPSE_RETURN_IF_ERROR(client_.WithDatabase(database).Command({"PING"}, &position_).status());
  options_.database = database;
  return absl::OkStatus();
}

absl::Status CommandRunner::LogIn(const Words& command) {
  sdk::ClientOptions options = options_;
  options.credentials.password = command.back();
  LAPSE_ASSIGN_OR_RETURN(sdk::Client client, sdk::Client::ConnectToNode(address_, options));
  LAPSE_RETURN_IF_ERROR(client.Command(command, &position_).status());
  client_ = std::move(client);
  options_ = std::move(options);
  return absl::OkStatus();
}

std::string CommandRunner::Format(const Words& command, const sdk::Value& reply) const {
  if (style_ == Style::kJson) {
    return ReplyAsJson(reply, print_token_ ? std::optional(position_) : std::nullopt);
  }
  std::string text;
  if (style_ == Style::kRaw) {
    text = FormatRawReply(reply);
    // Even here, a value must not get to steer a terminal.
    if (isatty(STDOUT_FILENO) == 1) text = PrintableLines(text);
  } else {
    text = GivesReport(command) ? PrintableLines(reply.bytes) : FormatReply(reply);
  }
  if (print_token_) absl::StrAppend(&text, sdk::FormatToken(position_), "\n");
  return text;
}

}  // namespace lapse::cli
