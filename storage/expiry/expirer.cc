#include "storage/expiry/expirer.h"

#include <algorithm>
#include <utility>

namespace lapse {
namespace {

// The wall clock may jump, so no wait for a deadline is trusted for longer.
constexpr absl::Duration kLongestWait = absl::Seconds(1);
constexpr absl::Duration kRetryInterval = absl::Milliseconds(1);

// How many entries are looked at under one hold of a lock.
constexpr size_t kExpiryBatchEntries = 128;

// Redis's figures.
constexpr size_t kSampleKeys = 20;
constexpr size_t kToleratedDuePercent = 10;
constexpr int kCyclePercentOfTick = 25;

}  // namespace

Expirer::Expirer(Accessor& accessor, const Clock& clock, std::vector<size_t> stripes,
                 std::function<bool()> waits)
    : accessor_(accessor),
      store_(accessor.store()),
      clock_(clock),
      stripes_(std::move(stripes)),
      waits_(std::move(waits)),
      cursors_(store_.stripe_count() * store_.databases()) {}

absl::Duration Expirer::RunSlice(Settings settings, absl::Duration budget) {
  if (settings.mode == ExpireMode::kOff || stripes_.empty() ||
      store_.due_policy() != DuePolicy::kExpire) {
    return kLongestWait;
  }
  const absl::Duration stop_at = clock_.Monotonic() + budget;
  return settings.mode == ExpireMode::kExact ? RunExact(stop_at) : RunSampled(settings.hz, stop_at);
}

absl::Duration Expirer::RunExact(absl::Duration stop_at) {
  const int64_t now_us = clock_.UnixMicros();
  int64_t earliest_ms = kNever;
  for (size_t checked = 0; checked < stripes_.size(); ++checked) {
    // Each slice begins at another stripe, so that none is starved.
    const size_t stripe = stripes_[turn_++ % stripes_.size()];
    while (store_.stripe(stripe).earliest_ms < std::min(now_us / 1000, clock_.UnixMillis())) {
      if (waits_()) return kRetryInterval;
      ExpireDueBatch(stripe);
      if (clock_.Monotonic() >= stop_at || store_.due_policy() != DuePolicy::kExpire) {
        return absl::ZeroDuration();
      }
    }
    earliest_ms = std::min(earliest_ms, store_.stripe(stripe).earliest_ms.load());
  }
  const absl::Duration wait = absl::Microseconds((earliest_ms + 1) * 1000 - clock_.UnixMicros());
  return std::clamp(wait, absl::ZeroDuration(), kLongestWait);
}

void Expirer::ExpireDueBatch(size_t stripe) {
  Transaction transaction(accessor_, StripeSet::Of(stripe));
  const int64_t now_ms = transaction.now_ms();
  size_t work = 0;
  int64_t earliest_ms = kNever;
  for (uint32_t database = 0; database < store_.databases(); ++database) {
    const DatabasePart* part = transaction.part(stripe, database);
    if (part == nullptr) continue;
    while (part->table().earliest_ms() < now_ms && work < kExpiryBatchEntries) {
      work += 1 + Sweep(transaction, stripe, database, now_ms, kExpiryBatchEntries).visited;
    }
    earliest_ms = std::min(earliest_ms, part->table().earliest_ms());
  }
  store_.stripe(stripe).earliest_ms = earliest_ms;
}

Expirer::Swept Expirer::Sweep(Transaction& transaction, size_t stripe, uint32_t database,
                              int64_t before_ms, size_t limit) {
  StripeData& data = transaction.data(stripe);
  Table::SweepCursor& cursor = cursors_[stripe * store_.databases() + database];
  Swept swept;
  swept.visited = data.parts[database]->table().Sweep(cursor, before_ms, limit, [&](Cell cell) {
    if (!transaction.IsDue(*cell.entry()) || store_.due_policy() != DuePolicy::kExpire) return;
    Item item = transaction.ItemAt(database, cell, store_.hasher()(cell.entry()->key()));
    transaction.Expire(item);
    transaction.EndGroup();
    ++swept.expired;
  });
  data.counters.expired_actively += swept.expired;
  return swept;
}

absl::Duration Expirer::RunSampled(int hz, absl::Duration stop_at) {
  // A store has one cycle however many expirers share it. That of stripe 0 runs it over them all.
  if (std::ranges::count(stripes_, 0) == 0) return kLongestWait;
  const absl::Duration tick = absl::Seconds(1) / hz;
  absl::Duration now = clock_.Monotonic();
  if (now >= cycle_began_ + tick) {
    cycle_began_ = now;
    cycle_time_left_ = tick * kCyclePercentOfTick / 100;
    databases_left_ = store_.databases();
  }
  while (databases_left_ > 0 && cycle_time_left_ > absl::ZeroDuration()) {
    if (waits_()) return kRetryInterval;
    const bool many_due = SampleRound(database_);
    const absl::Duration before = std::exchange(now, clock_.Monotonic());
    cycle_time_left_ -= now - before;
    // A cycle that runs out of time begins the next one with another database.
    if (!many_due || cycle_time_left_ <= absl::ZeroDuration()) {
      database_ = (database_ + 1) % store_.databases();
      --databases_left_;
    }
    if (now >= stop_at) return absl::ZeroDuration();
  }
  return std::max(cycle_began_ + tick - now, absl::ZeroDuration());
}

bool Expirer::SampleRound(uint32_t database) {
  Swept round;
  const size_t stripe_count = store_.stripe_count();
  const size_t first = accessor_.random().Below(stripe_count);
  for (size_t tried = 0; tried < stripe_count && round.visited < kSampleKeys; ++tried) {
    const size_t stripe = (first + tried) % stripe_count;
    Transaction transaction(accessor_, StripeSet::Of(stripe));
    const DatabasePart* part = transaction.part(stripe, database);
    if (part == nullptr) continue;
    const size_t wanted = std::min(kSampleKeys, round.visited + part->deadline_count());
    for (size_t sweeps = 0; sweeps < kExpiryBatchEntries && round.visited < wanted; ++sweeps) {
      const Swept swept = Sweep(transaction, stripe, database, kNever, wanted - round.visited);
      round.visited += swept.visited;
      round.expired += swept.expired;
    }
  }
  return round.expired * 100 > round.visited * kToleratedDuePercent;
}

}  // namespace lapse
