#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "replication/log/log.h"

namespace lapse {

// Finds that a primary's disk is full, has failed or hangs, and has not just faltered. For one
// thread.
class LogWatch {
 public:
  // What is wrong, to follow "it" in a sentence. Empty if nothing is.
  std::string Check(const Log& log, absl::Duration now) {
    const uint64_t committed = log.committed_sequence();
    const bool stalled = committed == committed_ && committed < log.last_sequence();
    // A process that was frozen has not been waiting for its disk meanwhile.
    const absl::Duration elapsed = std::min(now - checked_at_, kLongestStep);
    // Writers that only wait for room are no trouble, since they have queued nothing.
    const bool full = log.throttle().full();
    const bool troubled = stalled || log.failing() || full;
    troubled_for_ = troubled ? troubled_for_ + elapsed : absl::ZeroDuration();
    committed_ = committed;
    checked_at_ = now;
    if (log.failing() && troubled_for_ >= kLongestFailure) {
      return absl::StrCat("cannot write its log: ", log.error().message());
    }
    if (full && troubled_for_ >= kLongestFailure) return "has a full disk";
    if (troubled_for_ < kLongestStall) return "";
    return "has waited for its disk for " + absl::FormatDuration(kLongestStall);
  }

 private:
  static constexpr absl::Duration kLongestStep = absl::Milliseconds(250);
  static constexpr absl::Duration kLongestFailure = absl::Seconds(1);
  static constexpr absl::Duration kLongestStall = absl::Seconds(10);

  uint64_t committed_ = 0;
  absl::Duration checked_at_ = -absl::InfiniteDuration();
  absl::Duration troubled_for_;
};

}  // namespace lapse
