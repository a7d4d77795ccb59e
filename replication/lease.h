#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "absl/time/time.h"
#include "common/clock.h"

namespace lapse {

// The time for which a node is sure that no other is the primary. Where roles are set by hand it
// never ends. One thread changes it, and any may read it.
class Lease {
 public:
  explicit Lease(const Clock& clock) : clock_(clock) {}

  // `until` is on the monotonic clock.
  void Hold(uint64_t epoch_number, absl::Duration until) {
    epoch_number_ = epoch_number;
    until_ns_ = absl::ToInt64Nanoseconds(until);
  }
  void End() { until_ns_ = std::min(until_ns_.load(), NowNs()); }
  // Ends it. Requires: the next primary has every record.
  void HandOver() {
    if (held()) handed_over_epoch_ = epoch_number_.load();
    End();
  }

  bool endless() const { return until_ns_.load(std::memory_order_relaxed) == kEndless; }
  absl::Duration until() const { return absl::Nanoseconds(until_ns_.load()); }
  bool held() const { return endless() || NowNs() < until_ns_; }

  // Whether a client may now be told that its write in that epoch was made.
  bool Covers(uint64_t epoch_number) const {
    // The epoch is read after the time, so that a later epoch's time is never taken for its own.
    return endless() || (held() && epoch_number == epoch_number_) ||
           epoch_number == handed_over_epoch_;
  }

 private:
  static constexpr int64_t kEndless = INT64_MAX;

  int64_t NowNs() const { return absl::ToInt64Nanoseconds(clock_.Monotonic()); }

  const Clock& clock_;
  std::atomic<int64_t> until_ns_ = kEndless;
  std::atomic<uint64_t> epoch_number_ = 0;
  std::atomic<uint64_t> handed_over_epoch_ = 0;
};

}  // namespace lapse
