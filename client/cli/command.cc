// `lapse COMMAND...`
#include <unistd.h>

#include <iostream>

#include "client/cli/actions.h"
#include "client/cli/format.h"
#include "common/check.h"
#include "common/text.h"
#include "lapse/client.h"

namespace lapse::cli {

absl::Status RunCommand(const Arguments& arguments) {
  LAPSE_ASSIGN_OR_RETURN(const auto client,
                         sdk::Client::ConnectToNode(arguments.url, arguments.client));
  sdk::Position position;
  LAPSE_ASSIGN_OR_RETURN(const sdk::Value reply, client.Command(arguments.command, &position));
  if (arguments.raw) {
    const std::string bytes = FormatRawReply(reply);
    // Even here, a value must not get to steer a terminal.
    std::cout << (isatty(STDOUT_FILENO) == 1 ? PrintableLines(bytes) : bytes);
  } else if (EqualsIgnoreCase(arguments.command.front(), "INFO")) {
    std::cout << PrintableLines(reply.bytes);
  } else {
    std::cout << FormatReply(reply);
  }
  if (arguments.print_token) std::cout << sdk::FormatToken(position) << '\n';
  return absl::OkStatus();
}

}  // namespace lapse::cli
