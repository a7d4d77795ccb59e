#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/options/arguments.h"
#include "lapse/client.h"
#include "lapse/types.h"

namespace lapse::cli {

using Words = std::vector<std::string>;

// Splits a line as redis-cli does. A blank line or a comment has no words.
absl::StatusOr<Words> SplitLine(std::string_view line);

// Whether the command changes how later ones run.
bool ChangesState(const Words& command);

bool IsQuit(const Words& command);

// Runs commands on one node. A gRPC call keeps no state, so what SELECT, AUTH, LAPSE.AFTER and
// LAPSE.STALENESS would set on a connection is kept here. A copy has state of its own, and shares
// the connection.
class CommandRunner {
 public:
  static absl::StatusOr<CommandRunner> Open(const Arguments& arguments);

  // Returns what to print. A command that fails leaves the state as it was.
  // Requires: `command` is not empty.
  absl::StatusOr<std::string> Run(const Words& command);

  // As Run, but even a command that would change the state goes to the node.
  absl::StatusOr<std::string> Send(const Words& command);

  // Whether the node answers, and takes the password. It may be loading.
  absl::Status Probe() const;

  // Such as "127.0.0.1:7379[2]> ".
  std::string Prompt() const;

 private:
  CommandRunner(const Arguments& arguments, sdk::Client client);

  absl::Status ChangeState(const Words& command);
  absl::Status Select(const std::string& word);
  absl::Status LogIn(const Words& command);
  std::string Format(const Words& command, const sdk::Value& reply) const;

  std::string address_;
  sdk::ClientOptions options_;
  Style style_;
  bool print_token_;
  sdk::Client client_;  // Made with `options_`.
  // Of the latest reply.
  sdk::Position position_;
};

}  // namespace lapse::cli
