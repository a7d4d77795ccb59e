#include "storage/keyspace/locked_stripes.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "common/check.h"

namespace lapse {

void LockedStripes::LockKeys(KeyList keys, StripeSet others, IfPaused if_paused) {
  // kAllStripes has more bits than a store may have stripes.
  if (others.bits != 0) others.bits &= UINT64_MAX >> (Store::kMaxStripes - store_.stripe_count());
  while (true) {
    hasher_ = &store_.hasher();
    stripes_ = others.bits;
    for (size_t index = 0; index < keys.names.size(); index += keys.step) {
      last_key_ = keys.names[index];
      last_hash_ = (*hasher_)(last_key_);
      stripes_ |= StripeSet::Of(store_.StripeOf(last_hash_)).bits;
    }
    Lock();
    const bool waits = if_paused == IfPaused::kWait && store_.paused();
    // A reset may have changed the seed while this thread waited.
    if (!waits && hasher_ == &store_.hasher()) return;
    Unlock();
    if (waits) store_.paused_.wait(true);
  }
}

void LockedStripes::Pause(absl::FunctionRef<void()> meanwhile) {
  LAPSE_CHECK(HoldsAll());
  store_.paused_ = true;
  Unlock();
  const absl::Cleanup resume = [this] {
    Lock();
    store_.paused_ = false;
    store_.paused_.notify_all();
  };
  meanwhile();
}

void LockedStripes::Prefetch(uint32_t database, KeyList keys) const {
  // More would push the first out of the cache.
  constexpr size_t kMostKeys = 128;
  std::array<std::pair<BucketArray, uint64_t>, kMostKeys> places;
  size_t count = 0;
  for (size_t index = 0; index < keys.names.size() && count < kMostKeys; index += keys.step) {
    const uint64_t hash = Hash(keys.names[index]);
    const DatabasePart* holder = PartFor(hash, database);
    if (holder == nullptr) continue;
    const BucketArray buckets = holder->table().BucketsOf(hash);
    buckets.PrefetchHome(hash);
    places[count++] = {buckets, hash};
  }
  for (const auto& [buckets, hash] : std::span(places).first(count)) {
    if (const Entry* entry = buckets.LikelyEntry(hash)) entry->Prefetch();
  }
}

bool LockedStripes::IsPinned(std::string_view key) const {
  const uint64_t hash = Hash(key);
  return std::ranges::any_of(DataFor(hash).parts, [&](const std::unique_ptr<DatabasePart>& keys) {
    const Cell cell = keys != nullptr ? keys->table().Find(key, hash) : Cell();
    return cell && cell.entry()->boxed() && cell.entry()->object()->pinned();
  });
}

}  // namespace lapse
