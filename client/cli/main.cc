#include <iostream>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "client/cli/grammar/parse.h"
#include "client/cli/terminal/errors.h"
#include "client/lab/os/interrupt.h"

namespace lapse::cli {
namespace {

int Main(int argc, const char* const* argv) {
  Arguments arguments;
  const absl::Status parsed = ParseArguments(argc, argv, arguments);
  const bool json = arguments.json();
  if (!parsed.ok()) {
    Complain(parsed, json);
    if (!json) std::cerr << "See lapse --help.\n";
    return kBadUsage;
  }
  absl::Status status = arguments.action(arguments);
  if (!std::cout.flush()) status.Update(absl::DataLossError("cannot write to standard output"));
  if (absl::IsUnauthenticated(status) && absl::StrContains(status.message(), "NOAUTH")) {
    status = WithAdvice(status, "use --askpass, --password-file or LAPSE_PASSWORD");
  }
  // An interrupt speaks for itself, unless the action has more to say about it.
  if (!status.ok() && status != lab::CheckInterrupted()) Complain(status, json);
  lab::DeliverInterrupt();
  return ExitCodeOf(status);
}

}  // namespace
}  // namespace lapse::cli

int main(int argc, char** argv) { return lapse::cli::Main(argc, argv); }
