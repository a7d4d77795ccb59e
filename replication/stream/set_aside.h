#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "lapse/v1/replication.pb.h"
#include "replication/journal/journal.h"
#include "replication/stream/applier.h"

namespace lapse {

// Keeps the records that the full sync of `start` would drop and the primary lacks, if there are
// any, in log files that nothing removes. If the log no longer reaches them all, it also keeps
// every key. After a failure the sync must not begin.
//
// A journal that is not durable keeps nothing of data that is unrelated to the primary's, as when
// that restarted empty, unless the primary was `elected`.
//
// Requires: nothing is being appended.
absl::Status SetAside(Journal& journal, Applier& applier, const v1::Start& start, bool elected,
                      uint64_t node_id);

}  // namespace lapse
