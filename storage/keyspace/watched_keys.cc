#include "storage/keyspace/watched_keys.h"

#include <algorithm>
#include <memory>

#include "common/mutex.h"

namespace lapse {
namespace {

bool Exists(Transaction& transaction, const Store& store, Store::KeyId key) {
  const DatabasePart* part = transaction.part(store.StripeOf(key.hash), key.database);
  if (part == nullptr) return false;
  const Cell cell = part->table().FindByHash(key.hash);
  return cell && transaction.Visible(*cell.entry());
}

}  // namespace

WatchedKeys::~WatchedKeys() {
  for (const auto& [key, seen] : seen_) {
    Store::Stripe& stripe = store_.stripes_[store_.StripeOf(key.hash)];
    const MutexLock lock(stripe.mutex);
    const auto watched = stripe.watched->find(key);
    if (--watched->second.watchers == 0) stripe.watched->erase(watched);
    if (stripe.watched->empty()) stripe.watched.reset();
  }
}

void WatchedKeys::Add(Transaction& transaction, uint32_t database, std::string_view key) {
  if (seen_.empty()) resets_ = store_.resets_;
  const Store::KeyId id{store_.hasher()(key), database};
  const auto [seen, is_new] = seen_.try_emplace(id);
  if (!is_new) return;
  const size_t stripe = store_.StripeOf(id.hash);
  stripes_.bits |= StripeSet::Of(stripe).bits;
  std::unique_ptr<Store::WriteCounts>& all = store_.stripes_[stripe].watched;
  if (all == nullptr) all = std::make_unique<Store::WriteCounts>();
  Store::Watched& watched = (*all)[id];
  ++watched.watchers;
  seen->second = {watched.writes, Exists(transaction, store_, id)};
}

bool WatchedKeys::AnyChanged(Transaction& transaction) const {
  return std::ranges::any_of(seen_, [&](const auto& entry) {
    const auto& [key, seen] = entry;
    return resets_ != store_.resets_ ||
           store_.stripes_[store_.StripeOf(key.hash)].watched->at(key).writes != seen.writes ||
           (seen.existed && !Exists(transaction, store_, key));
  });
}

}  // namespace lapse
