#include <algorithm>
#include <array>
#include <optional>

#include "node/commands/data/families.h"
#include "node/commands/data/time_argument.h"
#include "node/exec/call.h"

namespace lapse {
namespace {

struct Conditions {
  bool if_none = false;
  bool if_any = false;
  bool if_later = false;
  bool if_earlier = false;

  // Having no deadline counts as having the latest one.
  bool Allow(int64_t old_ms, int64_t new_ms) const {
    if (old_ms == kNoDeadline) return !if_any && !if_later;
    return !if_none && (!if_later || new_ms > old_ms) && (!if_earlier || new_ms < old_ms);
  }
};

std::optional<Conditions> ParseConditions(const Call& call) {
  Conditions conditions;
  for (size_t i = 3; i < call.arguments.size(); ++i) {
    if (call.Is(i, "nx")) {
      conditions.if_none = true;
    } else if (call.Is(i, "xx")) {
      conditions.if_any = true;
    } else if (call.Is(i, "gt")) {
      conditions.if_later = true;
    } else if (call.Is(i, "lt")) {
      conditions.if_earlier = true;
    } else {
      return call.Refuse("ERR Unsupported option " + call.Excerpt(i));
    }
  }
  if (conditions.if_none && (conditions.if_any || conditions.if_later || conditions.if_earlier)) {
    return call.Refuse("ERR NX and XX, GT or LT options at the same time are not compatible");
  }
  if (conditions.if_later && conditions.if_earlier) {
    return call.Refuse("ERR GT and LT options at the same time are not compatible");
  }
  return conditions;
}

template <TimeUnit kUnit>
void Expire(Call& call) {
  const std::optional<Conditions> conditions = ParseConditions(call);
  if (!conditions) return;
  const std::optional<int64_t> deadline_ms = DeadlineAt(call, 2, kUnit, INT64_MIN);
  if (!deadline_ms) return;
  Item item = call.FindToWrite();
  const bool applies = item && conditions->Allow(item.deadline_ms(), *deadline_ms);
  if (applies) SetOrExpire(*call.transaction, item, *deadline_ms);
  call.reply.Boolean(applies);
}

template <TimeUnit kUnit>
void Ttl(Call& call) {
  const Item item = call.Find(1, Lookup::kInspect);
  if (!item) return call.reply.Integer(-2);
  if (item.deadline_ms() == kNoDeadline) return call.reply.Integer(-1);
  const int64_t origin_ms = kUnit.from_now ? call.transaction->now_ms() : 0;
  // Unsigned, since rounding the latest deadline would overflow.
  const uint64_t ms = std::max<int64_t>(item.deadline_ms() - origin_ms, 0);
  call.reply.Integer(static_cast<int64_t>((ms + kUnit.milliseconds / 2) / kUnit.milliseconds));
}

void Persist(Call& call) {
  Item item = call.FindToWrite();
  const bool applies = item.deadline_ms() != kNoDeadline;
  if (applies) {
    call.transaction->SetDeadline(item, kNoDeadline);
    call.AnnounceCommand(EventClass::kGeneric, item);
  }
  call.reply.Boolean(applies);
}

using enum Command::Access;
using enum Command::Keys;
using enum Command::Flag;

constexpr auto kDeadlineCommands = std::to_array<Command>({
    {"expire", -3, kWrite, kFirst, Expire<kSeconds>, "key seconds [NX|XX|GT|LT]",
     "Gives the key a deadline. One that is not in the future expires it at once.", kFast},
    {"pexpire", -3, kWrite, kFirst, Expire<kMilliseconds>, "key ms [NX|XX|GT|LT]",
     "EXPIRE in milliseconds.", kFast},
    {"expireat", -3, kWrite, kFirst, Expire<kUnixSeconds>, "key unix-s [NX|XX|GT|LT]",
     "EXPIRE at a Unix time.", kFast},
    {"pexpireat", -3, kWrite, kFirst, Expire<kUnixMilliseconds>, "key unix-ms [NX|XX|GT|LT]",
     "EXPIREAT in milliseconds.", kFast},
    {"ttl", 2, kRead, kFirst, Ttl<kSeconds>, "key",
     "Returns the seconds left, -1 if there is no deadline, or -2 if there is no key.", kFast},
    {"pttl", 2, kRead, kFirst, Ttl<kMilliseconds>, "key", "TTL in milliseconds.", kFast},
    {"expiretime", 2, kRead, kFirst, Ttl<kUnixSeconds>, "key", "TTL as a Unix time.", kFast},
    {"pexpiretime", 2, kRead, kFirst, Ttl<kUnixMilliseconds>, "key", "EXPIRETIME in milliseconds.",
     kFast},
    {"persist", 2, kWrite, kFirst, Persist, "key", "Takes the deadline away.", kFast},
});

}  // namespace

std::span<const Command> DeadlineCommands() { return kDeadlineCommands; }

}  // namespace lapse
