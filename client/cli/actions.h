// What the CLI can do. Each action prints its results to standard output, and returns its error.
#pragma once

#include "absl/status/status.h"
#include "client/cli/arguments.h"

namespace lapse::cli {

absl::Status RunCommand(const Arguments& arguments);

// Prints all that it could learn, and then fails if some node did not answer.
absl::Status ShowStatus(const Arguments& arguments);

// Defers interrupts, so that it never stops with the roles half switched.
absl::Status Promote(const Arguments& arguments);
// Checks every replica that it can, and then fails if one differs or could not be checked.
absl::Status Verify(const Arguments& arguments);

absl::Status DelayReplica(const Arguments& arguments);
absl::Status PauseReplica(const Arguments& arguments);
absl::Status StepReplica(const Arguments& arguments);
absl::Status ResumeReplica(const Arguments& arguments);

// These defer interrupts, which the caller delivers once the nodes are gone.
absl::Status RunStaleReadLab(const Arguments& arguments);
absl::Status RunExpiryLab(const Arguments& arguments);
absl::Status RunLruLab(const Arguments& arguments);
absl::Status RunHitRatioLab(const Arguments& arguments);

}  // namespace lapse::cli
