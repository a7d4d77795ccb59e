// How a failure reaches the user, and the calling script.
#pragma once

#include <cstdint>

#include "absl/status/status.h"

namespace lapse::cli {

inline constexpr int kFailed = 1;
inline constexpr int kBadUsage = 2;
inline constexpr int kNoAnswer = 3;
inline constexpr int kDenied = 4;

// 0 if `status` is OK. Never kBadUsage, which only the command line can earn.
int ExitCodeOf(const absl::Status& status);

// The same error, with `advice` after its message.
absl::Status WithAdvice(const absl::Status& error, absl::string_view advice);

// Prints `error` to standard error. `line` is that of the input which caused it, or 0.
void Complain(const absl::Status& error, bool json, int64_t line = 0);

}  // namespace lapse::cli
