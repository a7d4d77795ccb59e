#pragma once

#include "absl/time/time.h"
#include "node/core/slow_log.h"
#include "node/exec/call.h"

namespace lapse {

// What the slow log shows of a call.
SlowLog::Entry SlowEntryOf(const Call& call, absl::Duration duration);

}  // namespace lapse
