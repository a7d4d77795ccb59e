#pragma once

#include <utility>

#include "absl/status/status.h"

namespace lapse {

[[noreturn]] void CheckFailed(const char* condition, const char* file, int line);

}  // namespace lapse

// Guards an invariant, in release builds too. Never use it on outside input.
#define LAPSE_CHECK(condition)                       \
  (__builtin_expect(static_cast<bool>(condition), 1) \
       ? void()                                      \
       : ::lapse::CheckFailed(#condition, __FILE__, __LINE__))

#define LAPSE_RETURN_IF_ERROR(expression)                               \
  if (::absl::Status lapse_status = (expression); !lapse_status.ok()) { \
    return lapse_status;                                                \
  }                                                                     \
  static_assert(true)

// Unwraps a StatusOr into `target`, which may be a declaration.
#define LAPSE_ASSIGN_OR_RETURN(target, expression) \
  LAPSE_ASSIGN_OR_RETURN_VIA(LAPSE_JOIN(lapse_result_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): a declaration cannot be in parentheses.
#define LAPSE_ASSIGN_OR_RETURN_VIA(result, target, expression) \
  auto result = (expression);                                  \
  if (!result.ok()) return std::move(result).status();         \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define LAPSE_JOIN(a, b) LAPSE_JOIN_EXPANDED(a, b)
#define LAPSE_JOIN_EXPANDED(a, b) a##b
