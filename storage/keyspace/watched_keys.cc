#include "storage/keyspace/watched_keys.h"

#include <algorithm>
#include <memory>

#include "common/mutex.h"

namespace lapse {
namespace {

bool Exists(Transaction& transaction, KeyId key) {
  const DatabasePart* part = transaction.PartFor(key.hash, key.database);
  if (part == nullptr) return false;
  const Cell cell = part->table().FindByHash(key.hash);
  return cell && transaction.Visible(*cell.entry());
}

}  // namespace

WatchedKeys::~WatchedKeys() {
  for (const auto& [key, seen] : seen_) {
    Stripe& stripe = store_.StripeFor(key.hash);
    const MutexLock lock(stripe.mutex);
    const auto watched = stripe.data.watched->find(key);
    if (--watched->second.watchers == 0) stripe.data.watched->erase(watched);
    if (stripe.data.watched->empty()) stripe.data.watched.reset();
  }
}

void WatchedKeys::Add(Transaction& transaction, uint32_t database, std::string_view key) {
  if (seen_.empty()) resets_ = transaction.resets();
  const KeyId id{store_.hasher()(key), database};
  const auto [seen, is_new] = seen_.try_emplace(id);
  if (!is_new) return;
  stripes_.bits |= StripeSet::Of(store_.StripeOf(id.hash)).bits;
  auto& all = transaction.DataFor(id.hash).watched;
  if (all == nullptr) all = std::make_unique<std::map<KeyId, StripeData::Watched>>();
  StripeData::Watched& watched = (*all)[id];
  ++watched.watchers;
  seen->second = {watched.writes, Exists(transaction, id)};
}

bool WatchedKeys::AnyChanged(Transaction& transaction) const {
  return std::ranges::any_of(seen_, [&](const auto& entry) {
    const auto& [key, seen] = entry;
    return resets_ != transaction.resets() ||
           transaction.DataFor(key.hash).watched->at(key).writes != seen.writes ||
           (seen.existed && !Exists(transaction, key));
  });
}

}  // namespace lapse
