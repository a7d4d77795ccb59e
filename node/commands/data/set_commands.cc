#include <array>
#include <optional>
#include <string>
#include <vector>

#include "node/commands/data/collections.h"
#include "node/commands/data/families.h"

namespace lapse {
namespace {

void SAdd(Call& call) {
  Item item = call.FindToWrite();
  const std::string members = PackArguments(call, 2);
  if (!call.Expect(item, ValueType::kSet) || !CheckGrowth(call, item, ValueType::kSet, members)) {
    return;
  }
  const size_t added = call.transaction->AddMembers(item, ValueType::kSet, members);
  if (added > 0) call.AnnounceCommand(EventClass::kSet, item);
  call.reply.Count(added);
}

void SMIsMember(Call& call) {
  const Item item = call.Read();
  if (!call.Expect(item, ValueType::kSet) || !call.CheckArraySize(call.arguments.size() - 2, 0)) {
    return;
  }
  call.reply.Array(call.arguments.size() - 2);
  for (const std::string_view name : call.arguments.subspan(2)) {
    call.reply.Boolean(item.members().Find(name).has_value());
  }
}

void SMembers(Call& call) {
  const Item item = call.Read();
  if (!call.Expect(item, ValueType::kSet) || !CheckRoomToList(call, item)) return;
  ReplySet(call, item.members().All());
}

void SPop(Call& call) {
  if (call.arguments.size() > 3) return call.Fail(kSyntaxError);
  const bool counted = call.arguments.size() == 3;
  const std::optional<int64_t> count = counted ? call.IntegerAt(2, 0, kNotPositive) : 1;
  if (!count) return;
  Item item = call.FindToWrite();
  if (!call.Expect(item, ValueType::kSet)) return;
  if (!item && !counted) return call.reply.Nil();
  if (!CheckRoomToList(call, item, *count)) return;
  const std::vector<Member> taken = item.members().Sample(*count, call.transaction->random());
  if (counted ? ReplySet(call, taken) : call.ReplyBulk(taken[0].name)) {
    RemoveFound(call, item, taken, "spop");
  }
}

void SMove(Call& call) {
  Item source = call.FindToWrite(1);
  if (!source) return call.reply.Boolean(false);
  Item target = call.FindToWrite(2);
  if (!call.Expect(source, ValueType::kSet) || !call.Expect(target, ValueType::kSet)) return;
  const bool found = source.members().Find(call.arguments[3]).has_value();
  if (found && source.key() != target.key()) {
    const std::string member = PackArguments(call, 3);
    call.transaction->RemoveMembers(source, member);
    call.Announce(EventClass::kSet, "srem", source);
    if (call.transaction->AddMembers(target, ValueType::kSet, member) > 0) {
      call.Announce(EventClass::kSet, "sadd", target);
    }
  }
  call.reply.Boolean(found);
}

using enum Command::Access;
using enum Command::Keys;
using enum Command::Flag;

constexpr auto kSetCommands = std::to_array<Command>({
    {"sadd", -3, kGrow, kFirst, SAdd, "key member...",
     "Adds members, and returns how many are new.", kFast},
    {"srem", -3, kWrite, kFirst, For<RemoveNamed, ValueType::kSet>, "key member...",
     "Removes members, and returns how many there were.", kFast},
    {"scard", 2, kRead, kFirst, For<CountMembersOf, ValueType::kSet>, "key", "Counts the members.",
     kFast},
    {"sismember", 3, kRead, kFirst, For<HasMember, ValueType::kSet>, "key member",
     "Says if it is a member.", kFast},
    {"smismember", -3, kRead, kFirst, SMIsMember, "key member...", "SISMEMBER for each.", kFast},
    {"smembers", 2, kRead, kFirst, SMembers, "key", "Returns all members."},
    {"spop", -2, kWrite, kFirst, SPop, "key [count]", "Removes and returns random members.", kFast},
    {"srandmember", -2, kRead, kFirst, For<RandomMembers, ValueType::kSet>, "key [count]",
     "Returns random members. With a negative count, down to -10,000,000, they may repeat."},
    {"smove", 4, kWrite, kFirstTwo, SMove, "source target member", "Moves a member to another set.",
     kFast},
    {"sscan", -3, kRead, kFirst, For<ScanMembers, ValueType::kSet>,
     "key cursor [MATCH pattern] [COUNT n]", "SCAN on members."},
});

}  // namespace

std::span<const Command> SetCommands() { return kSetCommands; }

}  // namespace lapse
