#include "node/core/pacing.h"

#include <algorithm>
#include <cstddef>

namespace lapse {
namespace {

// Evictions by writes can keep a reader behind for ever, so expiry never stops altogether.
constexpr int64_t kBatchIntervalMs = 100;
// Where nothing is evicted, expiry keeps one part in this many of the limit free for writes.
constexpr size_t kFreeShare = 32;
constexpr int64_t kLongestApplyWaitMs = 60'000;
// A slice's events must fit a subscriber's buffer, even with long keys.
constexpr size_t kAnnouncedGroupsPerSlice = 128;

}  // namespace

void Pacing::Configure(const Options& options) {
  evicts_ = options.eviction_policy.order != EvictionPolicy::Order::kNone;
  announces_ = options.notifications != 0;
  // No read or write is to be refused for the lag that the waiting causes.
  int64_t longest_ms = kLongestApplyWaitMs;
  if (options.replica_max_staleness_ms > 0) {
    longest_ms = std::min(longest_ms, options.replica_max_staleness_ms / 2);
  }
  if (options.min_replicas > 0 && options.min_replicas_max_lag_s > 0) {
    longest_ms = std::min(longest_ms, options.min_replicas_max_lag_s * 1000 / 2);
  }
  longest_apply_wait_ms_ = longest_ms;
}

bool Pacing::ExpiryWaits() {
  if (!AnyoneIsBehind()) return false;
  const size_t limit = store_.limit().bytes();
  if (!evicts_ && store_.used_bytes() > limit - limit / kFreeShare) return false;
  const int64_t now_ms = absl::ToInt64Milliseconds(clock_.Monotonic());
  int64_t next_ms = next_batch_at_ms_;
  return now_ms < next_ms ||
         !next_batch_at_ms_.compare_exchange_strong(next_ms, now_ms + kBatchIntervalMs);
}

absl::Duration Pacing::RunApplier() {
  if (ApplierWaits()) return absl::Milliseconds(kRetryMs);
  const absl::Duration wait =
      applier_.RunSlice(announces_ ? kAnnouncedGroupsPerSlice : Applier::kGroupsPerSlice);
  // Only a slice that leaves nothing that it could apply asks for a rest.
  if (wait > absl::ZeroDuration()) applier_behind_since_.reset();
  return wait;
}

bool Pacing::ApplierWaits() {
  if (!readers_.Holds() || !applier_.following()) return false;
  // The primary's messages wait for the applier, and would be dropped.
  if (applier_.relay().DeferredAreMany()) return false;
  const absl::Duration now = clock_.Monotonic();
  applier_behind_since_ = applier_behind_since_.value_or(now);
  return now - *applier_behind_since_ < absl::Milliseconds(longest_apply_wait_ms_.load());
}

}  // namespace lapse
