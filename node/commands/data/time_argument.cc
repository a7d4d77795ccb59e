#include "node/commands/data/time_argument.h"

#include "absl/strings/str_cat.h"
#include "common/text.h"

namespace lapse {
namespace {

[[gnu::noinline]] std::nullopt_t RefuseTime(const Call& call) {
  return call.Refuse(
      absl::StrCat("ERR invalid expire time in '", ToAbsl(call.command.name), "' command"));
}

}  // namespace

std::optional<TimeUnit> TimeUnitAt(const Call& call, size_t index) {
  if (call.Is(index, "ex")) return kSeconds;
  if (call.Is(index, "px")) return kMilliseconds;
  if (call.Is(index, "exat")) return kUnixSeconds;
  if (call.Is(index, "pxat")) return kUnixMilliseconds;
  return std::nullopt;
}

std::optional<int64_t> DeadlineAt(const Call& call, size_t index, TimeUnit unit, int64_t least) {
  const std::optional<int64_t> amount = call.IntegerAt(index);
  if (!amount) return std::nullopt;
  const int64_t origin_ms = unit.from_now ? call.transaction->now_ms() : 0;
  int64_t deadline_ms = 0;
  if (*amount < least || __builtin_mul_overflow(*amount, unit.milliseconds, &deadline_ms) ||
      __builtin_add_overflow(deadline_ms, origin_ms, &deadline_ms)) {
    return RefuseTime(call);
  }
  return deadline_ms;
}

void SetOrExpire(Transaction& transaction, Item& item, int64_t deadline_ms) {
  if (deadline_ms > transaction.now_ms()) {
    transaction.SetDeadline(item, deadline_ms);
    transaction.Announce(EventClass::kGeneric, "expire", item);
  } else {
    transaction.ExpireNow(item);
  }
}

}  // namespace lapse
