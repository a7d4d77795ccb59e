// The subcommands. Each prints its results to standard output, and returns its error.
// A new one is a function here, and an AddAction in grammar/grammar.cc.
#pragma once

#include "absl/status/status.h"
#include "client/cli/options/arguments.h"

namespace lapse::cli {

// Without a count it ends only with an error or a signal.
absl::Status Watch(const Arguments& arguments);

// Prints all that it could learn, and then fails if some node did not answer.
absl::Status ShowStatus(const Arguments& arguments);

// Without a count it ends only with a signal. With one it fails as ShowStatus() does.
absl::Status Top(const Arguments& arguments);

// Defers interrupts, so that it never stops with the roles half switched.
absl::Status Promote(const Arguments& arguments);
// Checks every replica that it can, and then fails if one differs or could not be checked.
absl::Status Verify(const Arguments& arguments);

absl::Status ListMembers(const Arguments& arguments);
absl::Status RemoveMember(const Arguments& arguments);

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
