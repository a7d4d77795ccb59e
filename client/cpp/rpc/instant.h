// The SDK's own time, which never jumps.
#pragma once

#include <algorithm>
#include <chrono>

#include "absl/time/time.h"

namespace lapse::sdk::internal {

using Instant = std::chrono::steady_clock::time_point;

inline constexpr Instant kNever = Instant::max();

inline Instant Now() { return std::chrono::steady_clock::now(); }

// Keeps a timeout within what the standard clocks can add.
inline std::chrono::nanoseconds Bounded(absl::Duration timeout) {
  constexpr absl::Duration kYear = absl::Hours(24 * 365);
  return absl::ToChronoNanoseconds(std::clamp(timeout, absl::ZeroDuration(), kYear));
}

}  // namespace lapse::sdk::internal
