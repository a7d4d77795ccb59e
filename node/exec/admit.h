#pragma once

#include <cstddef>

#include "node/exec/call.h"

// Whether a command may run now. Each is false if it has failed or parked the call.
namespace lapse {

// Call it under the command's locks, so that the node's state cannot change between check and use.
bool Admit(const Call& call);
// Then ask whether the log has room for a write of about `bytes`.
bool AdmitToLog(const Call& call, size_t bytes);
// For one of the commands of a transaction or a script.
bool AdmitInside(const Call& outer, const Call& call);

}  // namespace lapse
