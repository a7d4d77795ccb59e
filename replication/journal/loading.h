#pragma once

#include <stop_token>

#include "replication/journal/data_files.h"
#include "replication/journal/load_progress.h"
#include "replication/journal/set_aside_files.h"
#include "storage/keyspace/store.h"

namespace lapse {

// Fills `store` from the files, and readies the log's last one for appending. It changes no file
// before all are read. Requires: the manifest lists a log.
absl::Status LoadStore(DataFiles& data, Store& store, SetAsideFiles& set_aside,
                       LoadProgress& progress, const std::stop_token& stop)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(data.mutex());

}  // namespace lapse
