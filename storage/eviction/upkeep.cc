#include "storage/eviction/upkeep.h"

#include <algorithm>
#include <utility>

#include "storage/keyspace/walks.h"

namespace lapse {

void RebuildRanksIfDue(Store& store, size_t keys) {
  HitDensity& density = store.hit_density();
  if (!density.BeginRebuild(keys)) return;
  for (size_t stripe = 0; stripe < store.stripe_count(); ++stripe) {
    const LockedStripes locked(store, StripeSet::Of(stripe), IfPaused::kEnter);
    density.Collect(locked.data(stripe).observed);
  }
  density.FinishRebuild(keys);
}

EvictionUpkeep::EvictionUpkeep(Store& store, absl::Duration monotonic)
    : store_(store), ran_at_(monotonic) {
  store.use_clock().Advance(monotonic);
}

void EvictionUpkeep::Run(absl::Duration monotonic) {
  store_.use_clock().Advance(monotonic);
  AgeMarks(monotonic - std::exchange(ran_at_, monotonic));
  const EvictionPolicy policy =
      LockedStripes(store_, StripeSet::Of(0), IfPaused::kEnter).eviction().policy;
  const bool adaptive = policy.order == EvictionPolicy::Order::kAdaptive;
  const size_t keys = adaptive ? store_.Keys(policy.volatile_only) : 0;
  if (adaptive) RebuildRanksIfDue(store_, keys);
  if (store_.hit_density().ghost_bytes() == 0) return;
  for (size_t stripe = 0; stripe < store_.stripe_count(); ++stripe) {
    const LockedStripes locked(store_, StripeSet::Of(stripe), IfPaused::kEnter);
    store_.hit_density().DropUnfitGhosts(locked.data(stripe).observed, keys);
  }
}

// Goes round the hashes at an even pace, once in each aging period.
void EvictionUpkeep::AgeMarks(absl::Duration elapsed) {
  const int64_t period_ms = absl::ToInt64Milliseconds(UseClock::kAgingPeriod);
  uint64_t left = UINT64_MAX / period_ms * std::min(absl::ToInt64Milliseconds(elapsed), period_ms);
  while (left > 0) {
    const size_t stripe = store_.StripeOf(next_hash_);
    const uint64_t span = std::min(left - 1, store_.HashesOf(stripe).last - next_hash_);
    const LockedStripes locked(store_, StripeSet::Of(stripe), IfPaused::kEnter);
    uint64_t last = next_hash_ + span;
    if (locked.eviction().policy.marks_are_times()) {
      last = std::min(last, ChunkEnd(locked, next_hash_));
      ForEachEntry(locked, {next_hash_, last}, [this](uint32_t /*database*/, const Entry& entry) {
        const_cast<Entry&>(entry).set_mark(store_.use_clock().Aged(entry.mark()));
      });
    }
    left -= last - next_hash_ + 1;
    next_hash_ = last + 1;
  }
}

}  // namespace lapse
