#include "tests/support/test_store.h"

#include <numeric>
#include <utility>

#include "common/check.h"
#include "storage/keyspace/replay.h"
#include "storage/keyspace/walks.h"

namespace lapse {

std::vector<size_t> AllStripesOf(const Store& store) {
  std::vector<size_t> stripes(store.stripe_count());
  std::iota(stripes.begin(), stripes.end(), 0);
  return stripes;
}

std::vector<ChangeGroup> TestStore::TakeGroups() {
  const MutexLock lock(mutex_);
  return std::exchange(groups_, {});
}

bool TestStore::Replay(const std::vector<ChangeGroup>& groups) {
  Accessor accessor = Accessor::ForReplay(store_);
  for (const ChangeGroup& group : groups) {
    Transaction transaction(accessor, kAllStripes);
    for (const KeptChange& change : group) {
      if (!ApplyChange(transaction, change.get())) return false;
    }
  }
  return true;
}

StoreClient::StoreClient(TestStore& store, uint64_t seed)
    : store_(store),
      accessor_(store.store(), store.clock(), *this, seed),
      expirer_(accessor_, store.clock(), AllStripesOf(store.store())) {}

void StoreClient::Commit() {
  LAPSE_CHECK(!group_.empty());
  const MutexLock lock(store_.mutex_);
  store_.groups_.push_back(std::exchange(group_, {}));
}

void StoreClient::With(std::string_view key, absl::FunctionRef<void(Transaction&, Item&)> use) {
  Transaction transaction(accessor_, KeyList{{&key, 1}});
  Item item = transaction.Find(database_, key, Lookup::kWrite);
  use(transaction, item);
}

std::optional<std::string> StoreClient::Get(std::string_view key) {
  Transaction transaction(accessor_, KeyList{{&key, 1}});
  const Item item = transaction.Find(database_, key, Lookup::kRead);
  return item ? std::optional<std::string>(item.string().Copy()) : std::nullopt;
}

void StoreClient::Put(std::string_view key, std::string_view value, int64_t deadline_ms) {
  With(key, [&](Transaction& transaction, Item& item) {
    transaction.PutString(item, value, deadline_ms);
  });
}

bool StoreClient::Patch(std::string_view key, size_t offset, std::string_view bytes) {
  bool found = false;
  With(key, [&](Transaction& transaction, Item& item) {
    found = static_cast<bool>(item);
    if (found) transaction.Patch(item, offset, bytes);
  });
  return found;
}

bool StoreClient::SetDeadline(std::string_view key, int64_t deadline_ms) {
  bool found = false;
  With(key, [&](Transaction& transaction, Item& item) {
    found = static_cast<bool>(item);
    if (found) transaction.SetDeadline(item, deadline_ms);
  });
  return found;
}

bool StoreClient::Erase(std::string_view key) {
  bool found = false;
  With(key, [&](Transaction& transaction, Item& item) {
    found = static_cast<bool>(item);
    if (found) transaction.Erase(item);
  });
  return found;
}

void StoreClient::FlushDatabase() { Transaction(accessor_, kAllStripes).FlushDatabase(database_); }

size_t StoreClient::KeyCount() { return CountKeys(Transaction(accessor_, kAllStripes), database_); }

std::optional<std::string> StoreClient::RandomKey() {
  Transaction transaction(accessor_, kAllStripes);
  return std::optional<std::string>(PickRandomKey(transaction, database_));
}

std::vector<std::string> StoreClient::Scan(uint64_t& cursor, size_t count) {
  std::vector<std::string> keys;
  Transaction transaction(accessor_, kAllStripes);
  cursor = ScanKeys(transaction, database_, cursor, count,
                    [&](const Entry& entry) { keys.emplace_back(entry.key()); });
  return keys;
}

absl::Duration StoreClient::Expire(ExpireMode mode, absl::Duration budget) {
  return expirer_.RunSlice({.mode = mode}, budget);
}

}  // namespace lapse
