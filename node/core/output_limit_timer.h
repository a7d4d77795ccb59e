#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/time/time.h"
#include "common/clock.h"
#include "node/config/options.h"

namespace lapse {

// Holds one client to a class of `client-output-buffer-limit`.
class OutputLimitTimer {
 public:
  // Whether `bytes` are past the hard size, or it has been past the soft one for too long.
  bool Exceeded(size_t bytes, const OutputLimit& limit, const Clock& clock) {
    if (Exceeds(bytes, limit.hard_bytes)) return true;
    if (!Exceeds(bytes, limit.soft_bytes)) {
      Reset();
      return false;
    }
    const absl::Duration now = clock.Monotonic();
    over_soft_limit_since_ = over_soft_limit_since_.value_or(now);
    return now - *over_soft_limit_since_ > absl::Seconds(limit.soft_seconds);
  }
  // The client has caught up.
  void Reset() { over_soft_limit_since_.reset(); }

 private:
  static bool Exceeds(size_t bytes, int64_t limit) {
    return limit != 0 && std::cmp_greater(bytes, limit);
  }

  std::optional<absl::Duration> over_soft_limit_since_;
};

}  // namespace lapse
