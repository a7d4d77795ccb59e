#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "node/commands/data/collections.h"
#include "node/commands/data/families.h"
#include "node/commands/data/floats.h"

namespace lapse {
namespace {

constexpr ValueType kHash = ValueType::kHash;

// How many of the fields were missing.
std::optional<size_t> PutFields(const Call& call, Item& item, std::string_view packed,
                                std::string_view event) {
  if (!CheckGrowth(call, item, kHash, packed)) return std::nullopt;
  const size_t added = call.transaction->AddMembers(item, kHash, packed);
  call.transaction->NoteWrite(item);  // As in Redis, though the values may be the same.
  call.Announce(EventClass::kHash, event, item);
  return added;
}

bool PutField(const Call& call, Item& item, std::string_view value, std::string_view event) {
  std::string packed;
  PackMember(packed, kHash, {call.arguments[2], value});
  return PutFields(call, item, packed, event).has_value();
}

template <bool kAnswersOk>
void HSet(Call& call) {
  if (call.arguments.size() % 2 != 0) return call.FailArity();
  Item item = call.FindToWrite();
  if (!call.Expect(item, kHash)) return;
  const std::optional<size_t> added = PutFields(call, item, PackArguments(call, 2), "hset");
  if (added) kAnswersOk ? call.reply.Ok() : call.reply.Count(*added);
}

void HSetNx(Call& call) {
  Item item = call.FindToWrite();
  if (!call.Expect(item, kHash)) return;
  if (item.members().Find(call.arguments[2])) return call.reply.Boolean(false);
  if (PutField(call, item, call.arguments[3], "hset")) call.reply.Boolean(true);
}

void HGet(Call& call) {
  const Item item = call.Read();
  if (!call.Expect(item, kHash)) return;
  const std::optional<Member> field = item.members().Find(call.arguments[2]);
  if (!field) return call.reply.Nil();
  call.ReplyBulk(field->value);
}

void HMGet(Call& call) {
  const Item item = call.Read();
  if (!call.Expect(item, kHash)) return;
  std::vector<std::optional<Member>> fields;
  size_t bytes = 0;
  for (const std::string_view name : call.arguments.subspan(2)) {
    bytes += fields.emplace_back(item.members().Find(name)).value_or(Member()).value.size();
  }
  if (!call.CheckArraySize(fields.size(), bytes)) return;
  call.reply.Array(fields.size());
  for (const auto& field : fields) field ? call.reply.Bulk(field->value) : call.reply.Nil();
}

void HStrLen(Call& call) {
  const Item item = call.Read();
  if (!call.Expect(item, kHash)) return;
  call.reply.Count(item.members().Find(call.arguments[2]).value_or(Member()).value.size());
}

template <Shown kShown>
void HGetAll(Call& call) {
  const Item item = call.Read();
  if (!call.Expect(item, kHash) || !CheckRoomToList(call, item)) return;
  const std::vector<Member> fields = item.members().All();
  if (!CheckMembersSize(call, fields, kShown)) return;
  kShown == Shown::kNameAndValue ? call.reply.Map(fields.size()) : call.reply.Array(fields.size());
  WriteMembers(call, fields, kShown);
}

void HIncrBy(Call& call) {
  const std::optional<int64_t> delta = call.IntegerAt(3);
  if (!delta) return;
  Item item = call.FindToWrite();
  if (!call.Expect(item, kHash)) return;
  const std::optional<Member> field = item.members().Find(call.arguments[2]);
  const std::optional<int64_t> old = field ? ParseInteger(field->value) : 0;
  if (!old) return call.Fail("ERR hash value is not an integer");
  int64_t sum = 0;
  if (__builtin_add_overflow(*old, *delta, &sum)) return call.Fail(kOverflow);
  if (PutField(call, item, absl::StrCat(sum), "hincrby")) call.reply.Integer(sum);
}

void HIncrByFloat(Call& call) {
  const std::optional<long double> delta = ParseLongDouble(call.arguments[3]);
  if (!delta) return call.Fail(kNotAFloat);
  if (std::isinf(*delta)) return call.Fail("ERR value is NaN or Infinity");
  Item item = call.FindToWrite();
  if (!call.Expect(item, kHash)) return;
  const std::optional<Member> field = item.members().Find(call.arguments[2]);
  const std::optional<long double> old = field ? ParseLongDouble(field->value) : 0;
  if (!old) return call.Fail("ERR hash value is not a float");
  if (!std::isfinite(*old + *delta)) return call.Fail(kNotFinite);
  const std::string sum = FormatLongDouble(*old + *delta);
  if (PutField(call, item, sum, "hincrbyfloat")) call.reply.Bulk(sum);
}

using enum Command::Access;
using enum Command::Keys;
using enum Command::Flag;

constexpr auto kHashCommands = std::to_array<Command>({
    {"hset", -4, kGrow, kFirst, HSet<false>, "key field value...",
     "Writes fields, and returns how many are new.", kFast},
    {"hmset", -4, kGrow, kFirst, HSet<true>, "key field value...", "HSET that answers OK.", kFast},
    {"hsetnx", 4, kGrow, kFirst, HSetNx, "key field value", "Writes a field that is missing.",
     kFast},
    {"hget", 3, kRead, kFirst, HGet, "key field", "Returns the field's value, or nil.", kFast},
    {"hmget", -3, kRead, kFirst, HMGet, "key field...", "Returns each field's value, or nil.",
     kFast},
    {"hgetall", 2, kRead, kFirst, HGetAll<Shown::kNameAndValue>, "key",
     "Returns all fields with their values."},
    {"hkeys", 2, kRead, kFirst, HGetAll<Shown::kName>, "key", "Returns all fields."},
    {"hvals", 2, kRead, kFirst, HGetAll<Shown::kValue>, "key", "Returns all values."},
    {"hlen", 2, kRead, kFirst, For<CountMembersOf, kHash>, "key", "Counts the fields.", kFast},
    {"hexists", 3, kRead, kFirst, For<HasMember, kHash>, "key field", "Says if the field exists.",
     kFast},
    {"hstrlen", 3, kRead, kFirst, HStrLen, "key field", "Returns the length of the field's value.",
     kFast},
    {"hdel", -3, kWrite, kFirst, For<RemoveNamed, kHash>, "key field...",
     "Removes fields, and returns how many there were.", kFast},
    {"hincrby", 4, kGrow, kFirst, HIncrBy, "key field amount", "INCRBY on a field.", kFast},
    {"hincrbyfloat", 4, kGrow, kFirst, HIncrByFloat, "key field amount", "INCRBYFLOAT on a field.",
     kFast},
    {"hrandfield", -2, kRead, kFirst, For<RandomMembers, kHash>, "key [count [WITHVALUES]]",
     "SRANDMEMBER on fields."},
    {"hscan", -3, kRead, kFirst, For<ScanMembers, kHash>,
     "key cursor [MATCH pattern] [COUNT n] [NOVALUES]", "SCAN on fields."},
});

}  // namespace

std::span<const Command> HashCommands() { return kHashCommands; }

}  // namespace lapse
