#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "absl/time/time.h"
#include "common/backpressure.h"
#include "common/clock.h"
#include "node/config/options.h"
#include "replication/stream/applier.h"
#include "storage/keyspace/store.h"

namespace lapse {

// Decides when expiry, eviction and a replica's applier wait for the subscribers and watches that
// hear of removed keys, and for the messages that go to replicas. Thread-safe.
class Pacing {
 public:
  // Work that waits asks again after this long.
  static constexpr int kRetryMs = 1;

  Pacing(Store& store, Applier& applier, const Clock& clock)
      : store_(store), applier_(applier), clock_(clock), readers_(clock) {}

  void Configure(const Options& options);
  // For subscribers and watches.
  Backpressure& readers() { return readers_; }

  // Ask before each batch of due keys.
  bool ExpiryWaits();
  // Only eviction between commands asks. A write makes its own room.
  bool EvictionWaits() const { return store_.over_limit() && AnyoneIsBehind(); }
  // Applier::RunSlice(), unless that is to wait. For one thread.
  absl::Duration RunApplier();

 private:
  bool AnyoneIsBehind() const {
    return readers_.Holds() || applier_.relay().backpressure().Holds();
  }
  bool ApplierWaits();

  Store& store_;
  Applier& applier_;
  const Clock& clock_;
  Backpressure readers_;
  std::atomic<bool> evicts_ = false;
  std::atomic<bool> announces_ = false;
  std::atomic<int64_t> longest_apply_wait_ms_ = 0;
  std::atomic<int64_t> next_batch_at_ms_ = 0;
  // When the applier first waited, if it has not caught up since.
  std::optional<absl::Duration> applier_behind_since_;
};

}  // namespace lapse
