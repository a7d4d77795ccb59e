#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "node/exec/call.h"

namespace lapse {

// How an argument gives a deadline.
struct TimeUnit {
  int64_t milliseconds;
  bool from_now;

  bool operator==(const TimeUnit&) const = default;
};
inline constexpr TimeUnit kSeconds{1000, true};
inline constexpr TimeUnit kMilliseconds{1, true};
inline constexpr TimeUnit kUnixSeconds{1000, false};
inline constexpr TimeUnit kUnixMilliseconds{1, false};

// The unit that the argument names, if it is EX, PX, EXAT or PXAT.
std::optional<TimeUnit> TimeUnitAt(const Call& call, size_t index);

// The deadline in Unix milliseconds, which may have passed. Fails the call if
// the argument is no integer, is below `least`, or overflows.
std::optional<int64_t> DeadlineAt(const Call& call, size_t index, TimeUnit unit, int64_t least);

// Gives an existing key the deadline, or expires it if that is not in the future.
void SetOrExpire(Transaction& transaction, Item& item, int64_t deadline_ms);

}  // namespace lapse
