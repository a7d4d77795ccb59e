// The parts of Transaction that go over many keys.

#include <algorithm>

#include "storage/keyspace/transaction.h"

namespace lapse {

size_t Transaction::KeyCount(uint32_t database) const {
  size_t count = 0;
  for (size_t stripe = 0; stripe < store_.stripe_count(); ++stripe) {
    if (const DatabasePart* keys = part(stripe, database)) count += keys->table().size();
  }
  return count;
}

std::optional<std::string_view> Transaction::RandomKey(uint32_t database) {
  // Every key may be due, and a store that hides them cannot get rid of them.
  constexpr int kMaxDraws = 100;
  const size_t count = KeyCount(database);
  if (count == 0) return std::nullopt;
  const Entry* entry = nullptr;
  for (int draw = 0; draw < kMaxDraws; ++draw) {
    size_t rank = accessor_.random_.Below(count);
    for (size_t stripe = 0;; ++stripe) {
      const DatabasePart* keys = part(stripe, database);
      if (keys == nullptr) continue;
      if (rank < keys->table().size()) {
        entry = keys->table().RandomEntry(accessor_.random_);
        break;
      }
      rank -= keys->table().size();
    }
    if (Visible(*entry)) return entry->key();
  }
  if (due_policy() != DuePolicy::kExpire) return entry->key();

  // Nearly all are due. Removing a key costs far more than passing it, so only one page goes.
  Scan(database, 0, kMaxDraws, [](const Entry&) {});
  std::optional<std::string_view> live;
  for (size_t stripe = 0; stripe < store_.stripe_count() && !live; ++stripe) {
    const DatabasePart* keys = part(stripe, database);
    if (keys == nullptr) continue;
    keys->table().ForEach(store_.HashesOf(stripe), [&](const Entry& met) {
      if (Visible(met)) live = met.key();
    });
  }
  return live;
}

uint64_t Transaction::Scan(uint32_t database, uint64_t cursor, size_t count,
                           absl::FunctionRef<void(const Entry&)> visit) {
  if (cursor > ScanCursor::kMax) return 0;
  std::vector<std::string_view> due;
  uint64_t next = ScanCursor::ToHash(cursor);
  size_t seen = 0;
  do {
    const size_t stripe = store_.StripeOf(next);
    HashInterval interval{next, store_.HashesOf(stripe).last};
    if (const DatabasePart* keys = part(stripe, database)) {
      interval.last = ScanCursor::RoundUp(keys->table().IntervalEnd(next, count - seen));
      keys->table().ForEach(interval, [&](const Entry& entry) {
        ++seen;
        if (Visible(entry)) {
          visit(entry);
        } else if (due_policy() == DuePolicy::kExpire) {
          due.push_back(entry.key());
        }
      });
    }
    next = interval.last + 1;
  } while (next != 0 && seen < count);
  for (const std::string_view key : due) Find(database, key, Lookup::kPeek);
  return ScanCursor::FromHash(next);
}

Transaction::Swept Transaction::ExpireSome(size_t stripe, uint32_t database,
                                           Table::SweepCursor& cursor, int64_t before_ms,
                                           size_t limit) {
  Store::Stripe& held = store_.stripes_[stripe];
  Table& table = held.parts[database]->table();
  Swept swept;
  swept.visited = table.Sweep(cursor, before_ms, limit, [&](Cell cell) {
    if (!IsDue(*cell.entry()) || due_policy() != DuePolicy::kExpire) return;
    Item item = ItemAt(database, table, cell, (*hasher_)(cell.entry()->key()));
    held.expiry_delay.AddMilliseconds(now_ms() - item.deadline_ms());
    Erase(item, DeleteReason::kExpired);
    EndGroup();
    ++swept.expired;
  });
  held.counters.expired_actively += swept.expired;
  return swept;
}

Item Transaction::ItemAt(uint32_t database, const Table& table, Cell cell, uint64_t hash) {
  Item item;
  item.entry_ = cell.entry();
  item.key_ = item.entry_->key();
  item.hash_ = hash;
  item.database_ = database;
  item.table_version_ = table.version();
  item.cell_ = cell;
  return item;
}

void Transaction::RefreshEarliest(size_t stripe) {
  int64_t earliest_ms = kNever;
  for (uint32_t database = 0; database < store_.databases(); ++database) {
    if (const DatabasePart* keys = part(stripe, database)) {
      earliest_ms = std::min(earliest_ms, keys->table().earliest_ms());
    }
  }
  store_.stripes_[stripe].earliest_ms = earliest_ms;
}

}  // namespace lapse
