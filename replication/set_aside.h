#pragma once

#include "absl/status/status.h"
#include "lapse/v1/log.pb.h"
#include "replication/journal.h"

namespace lapse {

// Copies the records that a log with `history` lacks, if there are any, to a log file that nothing
// removes. Call it before a full sync drops them. Requires: nothing is being appended.
absl::Status SetAside(Journal& journal, const v1::History& history);

}  // namespace lapse
