#include "client/lab/os/wait.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "common/clock.h"

namespace lapse::lab {

bool WaitUntil(absl::FunctionRef<bool()> condition, absl::Duration timeout) {
  const absl::Duration give_up_at = SystemClock().Monotonic() + timeout;
  absl::Duration pause = absl::Milliseconds(1);
  while (!condition()) {
    if (SystemClock().Monotonic() >= give_up_at) return false;
    absl::SleepFor(pause);
    pause = std::min(pause * 2, absl::Milliseconds(10));
  }
  return true;
}

}  // namespace lapse::lab
