#include "storage/eviction/upkeep.h"

#include <algorithm>
#include <utility>

namespace lapse {

void RebuildRanksIfDue(Accessor& accessor, size_t keys) {
  HitDensity& density = accessor.store().hit_density();
  if (!density.BeginRebuild(keys)) return;
  for (size_t stripe = 0; stripe < accessor.store().stripe_count(); ++stripe) {
    const Transaction transaction(accessor, StripeSet::Of(stripe));
    density.Collect(stripe);
  }
  density.FinishRebuild(keys);
}

EvictionUpkeep::EvictionUpkeep(Store& store, absl::Duration monotonic)
    : store_(store), accessor_(Accessor::ForReplay(store)), ran_at_(monotonic) {
  store.use_clock().Advance(monotonic);
}

void EvictionUpkeep::Run(absl::Duration monotonic) {
  store_.use_clock().Advance(monotonic);
  AgeMarks(monotonic - std::exchange(ran_at_, monotonic));
  const EvictionPolicy policy = store_.limit().settings().policy;
  const bool adaptive = policy.order == EvictionPolicy::Order::kAdaptive;
  const size_t keys = adaptive ? store_.Keys(policy.volatile_only) : 0;
  if (adaptive) RebuildRanksIfDue(accessor_, keys);
  if (store_.hit_density().ghost_bytes() == 0) return;
  for (size_t stripe = 0; stripe < store_.stripe_count(); ++stripe) {
    const Transaction transaction(accessor_, StripeSet::Of(stripe));
    store_.hit_density().DropUnfitGhosts(stripe, keys);
  }
}

// Goes round the hashes at an even pace, once in each aging period.
void EvictionUpkeep::AgeMarks(absl::Duration elapsed) {
  const int64_t period_ms = absl::ToInt64Milliseconds(UseClock::kAgingPeriod);
  uint64_t left = UINT64_MAX / period_ms * std::min(absl::ToInt64Milliseconds(elapsed), period_ms);
  while (left > 0) {
    const size_t stripe = store_.StripeOf(next_hash_);
    const uint64_t span = std::min(left - 1, store_.HashesOf(stripe).last - next_hash_);
    Transaction transaction(accessor_, StripeSet::Of(stripe));
    const uint64_t last = transaction.AgeMarks({next_hash_, next_hash_ + span});
    left -= last - next_hash_ + 1;
    next_hash_ = last + 1;
  }
}

}  // namespace lapse
