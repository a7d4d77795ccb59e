#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <stop_token>

#include "replication/journal/data_files.h"
#include "replication/journal/set_aside_files.h"
#include "replication/snapshot/key_dropper.h"
#include "storage/keyspace/store.h"

namespace lapse {

// How far a start or a full sync has got. It has one writer, and any thread may read.
class LoadProgress {
 public:
  void Set(uint64_t loaded_bytes, uint64_t total_bytes) {
    total_bytes_ = total_bytes;
    loaded_bytes_ = loaded_bytes;
  }

  uint64_t loaded_bytes() const { return loaded_bytes_; }
  // An estimate during a full sync.
  uint64_t total_bytes() const { return std::max(total_bytes_.load(), loaded_bytes()); }
  double percent() const {
    const auto loaded = static_cast<double>(loaded_bytes());
    return 100 * loaded / std::max({static_cast<double>(total_bytes()), loaded, 1.0});
  }

 private:
  std::atomic<uint64_t> loaded_bytes_ = 0;
  std::atomic<uint64_t> total_bytes_ = 0;
};

// What loading keeps to, and what became of files that hold more.
struct Shortage {
  KeyDropper::Bound bound = KeyDropper::Bound::kCapacity;
  std::unique_ptr<KeyDropper> dropper;  // Set if it dropped keys.
  absl::Status refusal;                 // Set if that was not allowed, or not enough.
};

// Fills `store` from the files, and readies the log's last one for appending. It changes no file
// before all are read. Requires: the manifest lists a log.
absl::Status LoadStore(DataFiles& data, Store& store, SetAsideFiles& set_aside,
                       LoadProgress& progress, Shortage& shortage, const std::stop_token& stop)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(data.mutex());

}  // namespace lapse
