#include <iostream>

#include "absl/status/status.h"
#include "client/cli/actions.h"
#include "client/cli/arguments.h"
#include "client/lab/interrupt.h"
#include "common/text.h"

namespace lapse::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;
constexpr int kNoAnswer = 3;

absl::Status Run(const Arguments& arguments) {
  switch (arguments.action) {
    case Action::kCommand:
      return RunCommand(arguments);
    case Action::kStatus:
      return ShowStatus(arguments);
    case Action::kPromote:
      return Promote(arguments);
    case Action::kVerify:
      return Verify(arguments);
    case Action::kDelayReplica:
      return DelayReplica(arguments);
    case Action::kPauseReplica:
      return PauseReplica(arguments);
    case Action::kStepReplica:
      return StepReplica(arguments);
    case Action::kResumeReplica:
      return ResumeReplica(arguments);
    case Action::kStaleReadLab:
      return RunStaleReadLab(arguments);
    case Action::kExpiryLab:
      return RunExpiryLab(arguments);
    case Action::kLruLab:
      return RunLruLab(arguments);
    case Action::kHitRatioLab:
      return RunHitRatioLab(arguments);
    case Action::kPrint:
      break;
  }
  std::cout << arguments.text;
  return absl::OkStatus();
}

void Complain(const absl::Status& error) {
  std::cerr << "lapse: " << Printable(MessageOf(error)) << '\n';
}

int Main(int argc, const char* const* argv) {
  const absl::StatusOr<Arguments> arguments = ParseArguments(argc, argv);
  if (!arguments.ok()) {
    Complain(arguments.status());
    std::cerr << "See lapse --help.\n";
    return kBadUsage;
  }
  absl::Status status = Run(*arguments);
  if (!std::cout.flush()) status.Update(absl::DataLossError("cannot write to standard output"));
  // An interrupt speaks for itself, unless the action has more to say about it.
  if (!status.ok() && status != lab::CheckInterrupted()) Complain(status);
  lab::DeliverInterrupt();
  if (status.ok()) return 0;
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ? kNoAnswer : kFailed;
}

}  // namespace
}  // namespace lapse::cli

int main(int argc, char** argv) { return lapse::cli::Main(argc, argv); }
