#include "storage/keyspace/walks.h"

#include <algorithm>
#include <vector>

namespace lapse {

size_t CountKeys(const LockedStripes& locked, uint32_t database) {
  size_t count = 0;
  for (size_t stripe = 0; stripe < locked.store().stripe_count(); ++stripe) {
    if (const DatabasePart* keys = locked.part(stripe, database)) count += keys->table().size();
  }
  return count;
}

std::optional<std::string_view> PickRandomKey(Transaction& transaction, uint32_t database) {
  const Store& store = transaction.store();
  // Every key may be due, and a store that hides them cannot get rid of them.
  constexpr int kMaxDraws = 100;
  const size_t count = CountKeys(transaction, database);
  if (count == 0) return std::nullopt;
  const Entry* entry = nullptr;
  for (int draw = 0; draw < kMaxDraws; ++draw) {
    size_t rank = transaction.random().Below(count);
    for (size_t stripe = 0;; ++stripe) {
      const DatabasePart* keys = transaction.part(stripe, database);
      if (keys == nullptr) continue;
      if (rank < keys->table().size()) {
        entry = keys->table().RandomEntry(transaction.random());
        break;
      }
      rank -= keys->table().size();
    }
    if (transaction.Visible(*entry)) return entry->key();
  }
  if (store.due_policy() != DuePolicy::kExpire) return entry->key();

  // Nearly all are due. Removing a key costs far more than passing it, so only one page goes.
  ScanKeys(transaction, database, 0, kMaxDraws, [](const Entry&) {});
  std::optional<std::string_view> live;
  for (size_t stripe = 0; stripe < store.stripe_count() && !live; ++stripe) {
    const DatabasePart* keys = transaction.part(stripe, database);
    if (keys == nullptr) continue;
    keys->table().ForEach(store.HashesOf(stripe), [&](const Entry& met) {
      if (transaction.Visible(met)) live = met.key();
    });
  }
  return live;
}

uint64_t ScanKeys(Transaction& transaction, uint32_t database, uint64_t cursor, size_t count,
                  absl::FunctionRef<void(const Entry&)> visit) {
  if (cursor > ScanCursor::kMax) return 0;
  const Store& store = transaction.store();
  std::vector<std::string_view> due;
  uint64_t next = ScanCursor::ToHash(cursor);
  size_t seen = 0;
  do {
    const size_t stripe = store.StripeOf(next);
    HashInterval interval{next, store.HashesOf(stripe).last};
    if (const DatabasePart* keys = transaction.part(stripe, database)) {
      interval.last = ScanCursor::RoundUp(keys->table().IntervalEnd(next, count - seen));
      keys->table().ForEach(interval, [&](const Entry& entry) {
        ++seen;
        if (transaction.Visible(entry)) {
          visit(entry);
        } else if (store.due_policy() == DuePolicy::kExpire) {
          due.push_back(entry.key());
        }
      });
    }
    next = interval.last + 1;
  } while (next != 0 && seen < count);
  for (const std::string_view key : due) transaction.Find(database, key, Lookup::kPeek);
  return ScanCursor::FromHash(next);
}

uint64_t ChunkEnd(const LockedStripes& locked, uint64_t first) {
  // In each database. It bounds how long the stripe's lock is held.
  constexpr size_t kChunkEntries = 256;
  uint64_t last = locked.store().HashesOf(locked.store().StripeOf(first)).last;
  for (const auto& part : locked.DataFor(first).parts) {
    if (part != nullptr) last = std::min(last, part->table().IntervalEnd(first, kChunkEntries));
  }
  return last;
}

void ForEachEntry(const LockedStripes& locked, HashInterval interval,
                  absl::FunctionRef<void(uint32_t database, const Entry&)> visit) {
  for (uint32_t database = 0; database < locked.store().databases(); ++database) {
    const DatabasePart* part = locked.PartFor(interval.first, database);
    if (part == nullptr) continue;
    part->table().ForEach(interval, [&](const Entry& entry) { visit(database, entry); });
  }
}

}  // namespace lapse
