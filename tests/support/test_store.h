#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "common/mutex.h"
#include "storage/expiry/expirer.h"
#include "storage/keyspace/store.h"
#include "storage/keyspace/transaction.h"
#include "storage/table/change.h"
#include "tests/support/manual_clock.h"

namespace lapse {

// A Change that owns its bytes.
class KeptChange {
 public:
  explicit KeptChange(const Change& change)
      : change_(change), key_(change.key), value_(change.value) {}

  Change get() const {
    Change change = change_;
    change.key = key_;
    change.value = value_;
    return change;
  }

 private:
  Change change_;
  std::string key_;
  std::string value_;
};

using ChangeGroup = std::vector<KeptChange>;

// A store with a clock of its own, and the groups of changes that it has reported. Thread-safe.
class TestStore {
 public:
  explicit TestStore(uint64_t hash_seed = 1, Store::Shape shape = {}) : store_(shape, hash_seed) {}

  Store& store() { return store_; }
  Store* operator->() { return &store_; }
  ManualClock& clock() { return clock_; }
  int64_t now_ms() const { return clock_.UnixMillis(); }

  // Those since the last call, in the store's order.
  std::vector<ChangeGroup> TakeGroups();
  // Repeats another store's changes. False if one does not fit.
  [[nodiscard]] bool Replay(const std::vector<ChangeGroup>& groups);

 private:
  friend class StoreClient;

  ManualClock clock_;
  Store store_;
  Mutex mutex_;
  std::vector<ChangeGroup> groups_ ABSL_GUARDED_BY(mutex_);
};

// One thread's use of a TestStore. Each call is a transaction.
class StoreClient final : private ChangeSink {
 public:
  explicit StoreClient(TestStore& store, uint64_t seed = 1);

  void Select(uint32_t database) { database_ = database; }

  // Looks `key` up to write it, and hands it to `use`.
  void With(std::string_view key, absl::FunctionRef<void(Transaction&, Item&)> use);
  std::optional<std::string> Get(std::string_view key);
  void Put(std::string_view key, std::string_view value, int64_t deadline_ms = kNoDeadline);
  // These three return false if the key is missing.
  bool Patch(std::string_view key, size_t offset, std::string_view bytes);
  bool SetDeadline(std::string_view key, int64_t deadline_ms);
  bool Erase(std::string_view key);

  void FlushDatabase();
  size_t KeyCount();
  std::optional<std::string> RandomKey();
  // One page. It moves `cursor` on.
  std::vector<std::string> Scan(uint64_t& cursor, size_t count);

  // One slice of active expiry over all stripes. Returns how long the next can wait.
  absl::Duration Expire(ExpireMode mode, absl::Duration budget = absl::Hours(1));

  Accessor& accessor() { return accessor_; }

 private:
  void Add(const Change& change) override { group_.emplace_back(change); }
  void Commit() override;

  TestStore& store_;
  Accessor accessor_;
  Expirer expirer_;
  uint32_t database_ = 0;
  ChangeGroup group_;
};

std::vector<size_t> AllStripesOf(const Store& store);

}  // namespace lapse
