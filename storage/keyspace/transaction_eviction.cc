// The parts of Transaction that keep track of use, and that find and remove victims.

#include <algorithm>
#include <array>

#include "storage/keyspace/transaction.h"

namespace lapse {
namespace {

using enum EvictionPolicy::Order;

// Where fewer keys than one in this many have a deadline, drawing at random finds too few.
constexpr size_t kSparseDeadlines = 8;

size_t Evictable(const DatabasePart* part, bool volatile_only) {
  if (part == nullptr) return 0;
  return volatile_only ? part->deadline_count() : part->table().size();
}

}  // namespace

void Transaction::NoteUse(Entry& entry, uint64_t hash, bool is_new) {
  const EvictionSettings& settings = store_.eviction_;
  const UseClock& clock = store_.use_clock_;
  if (settings.policy.order == kLfu) {
    entry.set_mark(is_new ? clock.NewLfuMark()
                          : clock.UsedLfuMark(entry.mark(), settings.lfu_decay_minutes,
                                              settings.lfu_log_factor, accessor_.random_));
    return;
  }
  HitDensity& density = store_.hit_density_;
  if (settings.policy.volatile_only && !entry.has_deadline()) {
    return entry.set_mark(density.FreshMark());
  }
  const size_t stripe = store_.StripeOf(hash);
  entry.set_mark(is_new ? density.OnInsert(stripe, hash) : density.OnHit(stripe, entry.mark()));
  if (++accessor_.uses_since_tick_ >= density.uses_per_tick()) {
    accessor_.uses_since_tick_ = 0;
    density.Tick(store_.Keys(settings.policy.volatile_only));
  }
}

std::optional<uint64_t> Transaction::IdleMs(const Item& item) const {
  if (!store_.marks_are_times_) return std::nullopt;
  return store_.use_clock_.IdleMs(item.entry_->mark());
}

std::optional<uint32_t> Transaction::Frequency(const Item& item) const {
  const EvictionSettings& settings = store_.eviction_;
  if (settings.policy.order != kLfu) return std::nullopt;
  return store_.use_clock_.Frequency(item.entry_->mark(), settings.lfu_decay_minutes);
}

uint64_t Transaction::AgeMarks(HashInterval interval) {
  constexpr size_t kBatchEntries = 256;
  if (!store_.marks_are_times_) return interval.last;
  const auto& parts = StripeFor(interval.first).parts;
  for (const std::unique_ptr<DatabasePart>& keys : parts) {
    if (keys == nullptr) continue;
    interval.last =
        std::min(interval.last, keys->table().IntervalEnd(interval.first, kBatchEntries));
  }
  for (const std::unique_ptr<DatabasePart>& keys : parts) {
    if (keys == nullptr) continue;
    keys->table().ForEach(interval, [this](const Entry& entry) {
      const_cast<Entry&>(entry).set_mark(store_.use_clock_.Aged(entry.mark()));
    });
  }
  return interval.last;
}

void Transaction::Sample(size_t stripe, bool volatile_only, size_t count,
                         absl::FunctionRef<void(uint32_t database, const Entry&)> visit) {
  const auto& parts = store_.stripes_[stripe].parts;
  Random& random = accessor_.random_;
  // Each database gets its share of the draws that the ones before it left.
  size_t keys_left = store_.KeysIn(stripe, volatile_only);
  for (uint32_t database = 0; keys_left > 0 && count > 0; ++database) {
    const size_t keys = Evictable(parts[database].get(), volatile_only);
    if (keys == 0) continue;
    size_t draws = keys == keys_left ? count : 0;
    for (size_t i = 0; keys < keys_left && i < count; ++i) draws += random.Below(keys_left) < keys;
    count -= draws;
    keys_left -= keys;

    Table& table = parts[database]->table();
    const auto visit_here = [&](const Entry& entry) { visit(database, entry); };
    if (keys * kSparseDeadlines >= table.size()) {
      table.Sample(draws, volatile_only, random, visit_here);
      continue;
    }
    Table::SweepCursor cursor = table.RandomCursor(random);
    for (size_t wanted = std::min(draws, keys); wanted > 0;) {
      wanted -= std::min(wanted, table.Sweep(cursor, kNever, wanted,
                                             [&](Cell cell) { visit_here(*cell.entry()); }));
    }
  }
}

bool Transaction::Evict(uint32_t database, uint64_t hash,
                        absl::FunctionRef<bool(const Entry&)> wanted) {
  Store::Stripe& stripe = StripeFor(hash);
  const DatabasePart* keys = stripe.parts[database].get();
  if (keys == nullptr || due_policy() != DuePolicy::kExpire) return false;
  const Cell cell = keys->table().FindByHash(hash);
  if (!cell || !wanted(*cell.entry())) return false;
  Item item = ItemAt(database, keys->table(), cell, hash);
  const bool due = IsDue(*cell.entry());
  ++(due ? stripe.counters.expired_actively : stripe.counters.evicted);
  Erase(item, due ? DeleteReason::kExpired : DeleteReason::kEvicted);
  return true;
}

}  // namespace lapse
