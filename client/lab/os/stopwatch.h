#pragma once

#include "absl/time/time.h"
#include "common/clock.h"

namespace lapse::lab {

// Measures from its construction, on the monotonic clock.
class Stopwatch {
 public:
  absl::Duration Elapsed() const { return SystemClock().Monotonic() - start_; }

  // What Elapsed() gives when the wall clock shows `time`.
  absl::Duration ReadingAt(absl::Time time) const {
    return Elapsed() + (time - absl::FromUnixMicros(SystemClock().UnixMicros()));
  }

 private:
  absl::Duration start_ = SystemClock().Monotonic();
};

}  // namespace lapse::lab
