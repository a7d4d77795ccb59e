// Turns Ctrl-C and its kin into an error, so that destructors stop the nodes and remove their
// directories.
#pragma once

#include "absl/status/status.h"

namespace lapse::lab {

// From now on SIGHUP, SIGINT, SIGPIPE and SIGTERM are only noted.
void DeferInterrupts();

// CANCELLED once a signal has been noted.
absl::Status CheckInterrupted();

// Dies of the noted signal, if any, which tells a calling shell to stop too.
void DeliverInterrupt();

}  // namespace lapse::lab
