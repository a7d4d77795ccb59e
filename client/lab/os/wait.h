#pragma once

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"

namespace lapse::lab {

// Long enough for a sanitized build on a busy machine. Only a failure waits it out.
inline constexpr absl::Duration kPatience = absl::Seconds(60);

// Polls for a state of another process. False if `timeout` passes first.
[[nodiscard]] bool WaitUntil(absl::FunctionRef<bool()> condition,
                             absl::Duration timeout = kPatience);

}  // namespace lapse::lab
