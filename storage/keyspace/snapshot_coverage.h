#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "storage/keyspace/store.h"
#include "storage/table/change.h"

namespace lapse {

class UndoLog;

// The keys that an unfinished snapshot and the log together account for: those below next_hash(),
// except the late ones. A key is late if it was copied by name from a key that was not covered, so
// that neither holds its value yet. A late key always exists.
//
// A snapshot's writer and its reader each keep one, and show it the same changes between the same
// chunks, so they agree. A writer's is guarded by the stripes of the keys that a call names, and by
// all stripes where it names none.
class SnapshotCoverage {
 public:
  struct LateKey {
    uint32_t database;
    std::string name;
  };

  explicit SnapshotCoverage(const Store& store) : store_(store), late_(store.stripe_count()) {}

  uint64_t next_hash() const { return next_hash_.load(std::memory_order_relaxed); }
  // Requires: only the stripe of the hashes that it adds.
  void ExtendThrough(uint64_t hash) { next_hash_.store(hash + 1, std::memory_order_relaxed); }
  // Covers nothing.
  void Clear();

  bool Covers(uint32_t database, std::string_view key, uint64_t hash) const;
  // `hash` is that of the change's key, if it has one. `undo` learns how to take this back.
  void Follow(const Change& change, uint64_t hash, UndoLog* undo = nullptr);

  size_t CountLate() const;
  // Counts up to `most` late keys as covered, and returns them.
  std::vector<LateKey> TakeLate(size_t most);

 private:
  // Ordered, so that a seed replays the same snapshot.
  using Names = std::set<std::string, std::less<>>;
  using NamesByDatabase = std::map<uint64_t, Names>;

  // Says whether that has changed anything.
  bool SetLate(uint32_t database, std::string_view key, uint64_t hash, bool late);
  void FollowKey(const Change& change, uint64_t hash, UndoLog* undo);

  const Store& store_;
  std::atomic<uint64_t> next_hash_ = 0;
  std::vector<NamesByDatabase> late_;  // By stripe. No set is empty.
};

}  // namespace lapse
