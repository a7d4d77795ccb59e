#include <array>
#include <cmath>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "node/commands/data/families.h"
#include "node/commands/data/floats.h"
#include "node/exec/call.h"

namespace lapse {
namespace {

void Add(const Call& call, int64_t delta) {
  Item item = call.FindToWrite();
  if (!call.Expect(item, ValueType::kString)) return;
  const std::optional<int64_t> old = item ? ParseInteger(item.string().flat()) : 0;
  if (!old) return call.Fail(kNotAnInteger);
  int64_t sum = 0;
  if (__builtin_add_overflow(*old, delta, &sum)) return call.Fail(kOverflow);
  call.transaction->PutString(item, ToStd(absl::AlphaNum(sum).Piece()), item.deadline_ms());
  call.Announce(EventClass::kString, "incrby", item);
  call.reply.Integer(sum);
}

void Incr(Call& call) { Add(call, 1); }

void Decr(Call& call) { Add(call, -1); }

void IncrBy(Call& call) {
  if (const std::optional<int64_t> delta = call.IntegerAt(2)) Add(call, *delta);
}

void DecrBy(Call& call) {
  const std::optional<int64_t> delta = call.IntegerAt(2);
  if (!delta) return;
  if (*delta == INT64_MIN) return call.Fail("ERR decrement would overflow");
  Add(call, -*delta);
}

void IncrByFloat(Call& call) {
  Item item = call.FindToWrite();
  if (!call.Expect(item, ValueType::kString)) return;
  const std::optional<long double> old = item ? ParseLongDouble(item.string().flat()) : 0;
  const std::optional<long double> delta = ParseLongDouble(call.arguments[2]);
  if (!old || !delta) return call.Fail(kNotAFloat);
  const long double sum = *old + *delta;
  if (!std::isfinite(sum)) return call.Fail(kNotFinite);
  const std::string text = FormatLongDouble(sum);
  call.transaction->PutString(item, text, item.deadline_ms());
  call.AnnounceCommand(EventClass::kString, item);
  call.reply.Bulk(text);
}

using enum Command::Access;
using enum Command::Keys;
using enum Command::Flag;

constexpr auto kNumberCommands = std::to_array<Command>({
    {"incr", 2, kGrow, kFirst, Incr, "key", "Adds 1 to an integer. A missing key counts as 0.",
     kFast},
    {"decr", 2, kGrow, kFirst, Decr, "key", "Subtracts 1 from an integer.", kFast},
    {"incrby", 3, kGrow, kFirst, IncrBy, "key amount", "Adds to an integer.", kFast},
    {"decrby", 3, kGrow, kFirst, DecrBy, "key amount", "Subtracts from an integer.", kFast},
    {"incrbyfloat", 3, kGrow, kFirst, IncrByFloat, "key amount", "Adds to a decimal number.",
     kFast},
});

}  // namespace

std::span<const Command> NumberCommands() { return kNumberCommands; }

}  // namespace lapse
