#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "replication/format/disk.h"

namespace lapse {

struct Backup {
  uint64_t last_sequence = 0;
  uint64_t bytes = 0;
};

// Copies a node's files, with every write that was acknowledged before the call, and checks the
// copy. It changes nothing in `source`, so the node may be running. It refuses a `target` that
// holds Lapse data, and after a failure it removes what it wrote.
absl::StatusOr<Backup> BackUp(Disk& source, Disk& target);

// Makes `target` the dir of a node that has the data of `set_aside`, which must be a log from its
// first record on. The data begins a history of its own. It treats `target` as BackUp() does.
absl::Status Restore(const File& set_aside, Disk& target, uint64_t epoch_id, uint64_t hash_seed);

}  // namespace lapse
