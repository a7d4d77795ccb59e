#include "storage/keyspace/transaction.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "common/byte_buffer.h"
#include "common/check.h"
#include "storage/table/large_string.h"

namespace lapse {
namespace {

// kAllStripes has more bits than a store may have stripes.
uint64_t BitsWithin(const Store& store, StripeSet stripes) {
  return stripes.bits & UINT64_MAX >> (Store::kMaxStripes - store.stripe_count());
}

}  // namespace

void Transaction::LockKeys(KeyList keys, StripeSet others) {
  while (true) {
    hasher_ = &store_.hasher();
    stripes_ = others.bits != 0 ? BitsWithin(store_, others) : 0;
    for (size_t index = 0; index < keys.names.size(); index += keys.step) {
      last_key_ = keys.names[index];
      last_hash_ = (*hasher_)(last_key_);
      stripes_ |= StripeSet::Of(store_.StripeOf(last_hash_)).bits;
    }
    Lock();
    // A reset may have changed the seed while this thread waited.
    if (hasher_ == &store_.hasher()) return;
    Unlock();
  }
}

Transaction::Transaction(Accessor& accessor, StripeSet stripes)
    : accessor_(accessor), store_(accessor.store_), stripes_(BitsWithin(store_, stripes)) {
  Lock();
  hasher_ = &store_.hasher();
}

void Transaction::EndGroup() {
  if (std::exchange(reported_, false)) accessor_.sink_->Commit();
  if (std::exchange(announced_, false)) SendEvents();
}

// Always in rising order, which rules out deadlock.
void Transaction::Lock() {
  for (uint64_t rest = stripes_; rest != 0; rest &= rest - 1) {
    store_.stripes_[std::countr_zero(rest)].mutex.lock();
  }
}

inline void Transaction::PublishEarliest(size_t stripe, const DatabasePart& part) {
  std::atomic<int64_t>& published = store_.stripes_[stripe].earliest_ms;
  const int64_t earliest_ms = part.table().earliest_ms();
  if (earliest_ms >= published.load(std::memory_order_relaxed)) return;
  published = earliest_ms;
  if (store_.listener_) store_.listener_(stripe, earliest_ms);
}

void Transaction::TidyParts() {
  for (const auto [part, stripe, keys_before, deadline_keys_before] : accessor_.changed_) {
    store_.stripes_[stripe].AddKeys(part->table().size() - keys_before,
                                    part->deadline_count() - deadline_keys_before);
    added_bytes_ -= part->used_bytes();
    part->Tidy();
    added_bytes_ += part->used_bytes();
    PublishEarliest(stripe, *part);
  }
  accessor_.changed_.clear();
}

void Transaction::Prefetch(uint32_t database, KeyList keys) const {
  // More would push the first out of the cache.
  constexpr size_t kMostKeys = 128;
  std::array<std::pair<BucketArray, uint64_t>, kMostKeys> places;
  size_t count = 0;
  for (size_t index = 0; index < keys.names.size() && count < kMostKeys; index += keys.step) {
    const uint64_t hash = Hash(keys.names[index]);
    const DatabasePart* holder = StripeFor(hash).parts[database].get();
    if (holder == nullptr) continue;
    const BucketArray buckets = holder->table().BucketsOf(hash);
    buckets.PrefetchHome(hash);
    places[count++] = {buckets, hash};
  }
  for (const auto& [buckets, hash] : std::span(places).first(count)) {
    if (const Entry* entry = buckets.LikelyEntry(hash)) entry->Prefetch();
  }
}

Item Transaction::Find(uint32_t database, std::string_view key, Lookup lookup) {
  Item item;
  item.key_ = key;
  item.hash_ = Hash(key);
  item.database_ = database;
  LAPSE_CHECK((stripes_ >> store_.StripeOf(item.hash_) & 1) != 0 && database < store_.databases());
  Store::Stripe& stripe = StripeFor(item.hash_);
  const bool counted = lookup == Lookup::kRead || lookup == Lookup::kInspect;
  if (const DatabasePart* part = stripe.parts[database].get()) {
    item.cell_ = part->table().Find(key, item.hash_);
    if (item.cell_) {
      item.entry_ = item.cell_.entry();
      item.table_version_ = part->table().version();
      if (item.entry_->boxed()) brief_ = false;
      if (IsDue(*item.entry_)) [[unlikely]] {
        HandleDue(item, counted);
      }
    }
  }
  if (counted) ++(item ? stripe.counters.hits : stripe.counters.misses);
  if (counted && !item) Announce(EventClass::kMiss, "keymiss", item);
  if (item && (lookup == Lookup::kRead || lookup == Lookup::kWrite)) {
    Touch(*item.entry_, item.hash_, false);
  }
  return item;
}

void Transaction::HandleDue(Item& item, bool counted) {
  StoreCounters& counters = StripeFor(item.hash_).counters;
  switch (due_policy()) {
    case DuePolicy::kExpire:
      StripeFor(item.hash_).expiry_delay.AddMilliseconds(now_ms() - item.deadline_ms());
      Erase(item, DeleteReason::kExpired);
      ++counters.expired_lazily;
      break;
    case DuePolicy::kHide:
      item.entry_ = nullptr;
      counters.due_reads_hidden += counted;
      break;
    case DuePolicy::kServe:
      counters.due_reads_served += counted;
      break;
  }
}

DatabasePart& Transaction::BeginChange(Item& item) {
  const size_t stripe = store_.StripeOf(item.hash_);
  std::unique_ptr<DatabasePart>& part = store_.stripes_[stripe].parts[item.database_];
  if (part == nullptr) {
    part = std::make_unique<DatabasePart>(*hasher_, item.hash_, store_.stripe_bits_);
    added_bytes_ += part->used_bytes();
  }
  std::vector<Accessor::ChangedPart>& changed = accessor_.changed_;
  const auto is_this = [&part](const auto& known) { return known.part == part.get(); };
  if (std::none_of(changed.begin(), changed.end(), is_this)) {
    changed.push_back({part.get(), stripe, part->table().size(), part->deadline_count()});
  }
  if (item.cell_ && item.table_version_ != part->table().version()) {
    item.cell_ = part->table().Find(item.key_, item.hash_);
  }
  added_bytes_ -= part->used_bytes();
  return *part;
}

void Transaction::EndChange(const DatabasePart& part, ObjectRef garbage) {
  added_bytes_ += part.used_bytes();
  if (garbage) store_.reclaimer_.Add(std::move(garbage));
}

// Most writes replace a small value by one of its size, and so need no bookkeeping.
inline bool Transaction::TryOverwrite(const Item& item, std::string_view value,
                                      int64_t deadline_ms) {
  if (!item) return false;
  const size_t stripe = store_.StripeOf(item.hash_);
  DatabasePart& part = *store_.stripes_[stripe].parts[item.database_];
  if (item.table_version_ != part.table().version() ||
      !part.TryOverwrite(item.cell_, value, deadline_ms)) {
    return false;
  }
  PublishEarliest(stripe, part);
  return true;
}

void Transaction::Write(Item& item, const Payload& value, int64_t deadline_ms) {
  DatabasePart& part = BeginChange(item);
  ObjectRef garbage;
  // A hidden key has a cell though it has no entry.
  if (item.cell_) {
    garbage = part.Replace(item.cell_, value, deadline_ms);
  } else {
    item.cell_ = part.Insert(item.key_, item.hash_, value, deadline_ms);
    Touch(*item.cell_.entry(), item.hash_, true);
    Announce(EventClass::kNew, "new", item);
  }
  item.entry_ = item.cell_.entry();
  item.table_version_ = part.table().version();
  EndChange(part, std::move(garbage));
}

void Transaction::Report(const Change& change) {
  if (accessor_.sink_ == nullptr) return;
  accessor_.sink_->Add(change);
  reported_ = true;
}

void Transaction::Report(const Item& item, Change&& change) {
  change.database = item.database_;
  change.key = item.key_;
  if (change.effect != Effect::kDelete) NoteWrite(item);
  Report(change);
}

void Transaction::CountWrite(Store::KeyId key) {
  Store::WriteCounts& all = *StripeFor(key.hash).watched;
  if (const auto watched = all.find(key); watched != all.end()) ++watched->second.writes;
}

bool Transaction::IsPinned(std::string_view key) const {
  const uint64_t hash = Hash(key);
  return std::ranges::any_of(StripeFor(hash).parts, [&](const std::unique_ptr<DatabasePart>& keys) {
    const Cell cell = keys != nullptr ? keys->table().Find(key, hash) : Cell();
    return cell && cell.entry()->boxed() && cell.entry()->object()->pinned();
  });
}

void Transaction::ChangeObject(Item& item, absl::FunctionRef<void()> change) {
  DatabasePart& part = BeginChange(item);
  const Object& object = *item.entry_->object();
  const size_t old_bytes = object.memory_bytes();
  change();
  part.NoteResize(old_bytes, object.memory_bytes());
  EndChange(part, {});
}

void Transaction::PutString(Item& item, std::string_view value, int64_t deadline_ms) {
  Report(item, {.effect = Effect::kPut, .value = value, .deadline_ms = deadline_ms});
  if (Entry::FitsUnboxed(item.key_, value.size())) {
    if (!TryOverwrite(item, value, deadline_ms)) Write(item, {.bytes = value}, deadline_ms);
  } else {
    brief_ = false;
    Write(item, {.object = accessor_.adoptable_.StringOf(value).Release()}, deadline_ms);
  }
}

void Transaction::Patch(Item& item, size_t offset, std::string_view bytes) {
  Report(item, {.effect = Effect::kPatch, .value = bytes, .offset = offset});
  const std::string_view old = item.string();
  if (Entry::FitsUnboxed(item.key_, std::max(old.size(), offset + bytes.size()))) {
    ByteBuffer patched;
    patched.Append(old);
    PatchBytes(patched, offset, bytes);
    Write(item, {.bytes = patched.view()}, item.deadline_ms());
    return;
  }
  if (!item.entry_->boxed() || item.entry_->object()->shared()) {
    Write(item, {.object = new LargeString(old)}, item.deadline_ms());
  }
  ChangeObject(item,
               [&] { static_cast<LargeString*>(item.entry_->object())->Patch(offset, bytes); });
}

void Transaction::SetDeadline(Item& item, int64_t deadline_ms) {
  Report(item, {.effect = Effect::kDeadline, .deadline_ms = deadline_ms});
  Write(item, item.entry_->payload(), deadline_ms);
}

void Transaction::Erase(Item& item, DeleteReason reason) {
  Remove(item, reason, reason == DeleteReason::kExpired ? item.deadline_ms() : kNoDeadline);
}

void Transaction::ExpireNow(Item& item) {
  ++StripeFor(item.hash_).counters.expired_lazily;
  Remove(item, DeleteReason::kExpired, now_ms());
}

void Transaction::Remove(Item& item, DeleteReason reason, int64_t deadline_ms) {
  Report(item, {.effect = Effect::kDelete, .deadline_ms = deadline_ms, .reason = reason});
  if (reason == DeleteReason::kExpired) Announce(EventClass::kExpired, "expired", item);
  if (reason == DeleteReason::kEvicted) Announce(EventClass::kEvicted, "evicted", item);
  DatabasePart& part = BeginChange(item);
  EndChange(part, part.Erase(item.cell_, item.hash_));
  item.entry_ = nullptr;
  item.cell_ = {};
}

bool Transaction::Apply(const Change& change) {
  if (change.highest_database() >= store_.databases()) return false;
  Item item = change.has_key() ? Find(change.database, change.key, Lookup::kWrite) : Item();
  const bool heard = announces() && change.has_key();
  return heard ? ApplyAndAnnounce(item, change) : ApplyTo(item, change);
}

bool Transaction::ApplyTo(Item& item, const Change& change) {
  switch (change.effect) {
    case Effect::kAdd:
    case Effect::kRemove:
    case Effect::kSplice:
    case Effect::kRemoveEqual:
      return ApplyToCollection(item, change);
    case Effect::kPut:
      if (change.type != ValueType::kString) return ApplyToCollection(item, change);
      PutString(item, change.value, change.deadline_ms);
      return true;
    case Effect::kPatch:
      if (!item || item.type() != ValueType::kString) return false;
      Patch(item, change.offset, change.value);
      return true;
    case Effect::kDeadline:
      if (!item) return false;
      SetDeadline(item, change.deadline_ms);
      return true;
    case Effect::kDelete:
      if (!item) return false;
      Erase(item, change.reason);
      return true;
    case Effect::kFlushDatabase:
      FlushDatabase(change.database);
      return true;
    case Effect::kFlushAll:
      FlushAll();
      return true;
    case Effect::kSwapDatabases:
      SwapDatabases(change.database, change.offset);
      return true;
  }
  return false;
}

void Transaction::FlushDatabase(uint32_t database) {
  Report({.effect = Effect::kFlushDatabase, .database = database});
  DropParts(database);
}

void Transaction::FlushAll() {
  Report({.effect = Effect::kFlushAll});
  for (uint32_t database = 0; database < store_.databases(); ++database) DropParts(database);
  for (size_t stripe = 0; stripe < store_.stripe_count(); ++stripe) {
    store_.hit_density_.DropUnfitGhosts(stripe, 0);
  }
}

void Transaction::SwapDatabases(uint32_t first, uint32_t second) {
  LAPSE_CHECK(std::cmp_equal(std::popcount(stripes_), store_.stripe_count()));
  Report({.effect = Effect::kSwapDatabases, .database = first, .offset = second});
  for (Store::Stripe& stripe : store_.stripes_) {
    stripe.parts[first].swap(stripe.parts[second]);
    if (stripe.watched == nullptr) continue;
    for (auto& [key, watched] : *stripe.watched) {
      const bool swapped = key.database == first || key.database == second;
      const DatabasePart* keys = stripe.parts[key.database].get();
      if (swapped && keys != nullptr && keys->table().FindByHash(key.hash)) ++watched.writes;
    }
  }
}

void Transaction::DropParts(uint32_t database) {
  LAPSE_CHECK(std::cmp_equal(std::popcount(stripes_), store_.stripe_count()));
  TidyParts();  // So that none of those dropped is still listed.
  for (Store::Stripe& stripe : store_.stripes_) {
    if (stripe.parts[database] == nullptr) continue;
    const DatabasePart& dropped = *stripe.parts[database];
    added_bytes_ -= dropped.used_bytes();
    stripe.AddKeys(-dropped.table().size(), -dropped.deadline_count());
    store_.reclaimer_.Add(std::move(stripe.parts[database]));
  }
}

}  // namespace lapse
