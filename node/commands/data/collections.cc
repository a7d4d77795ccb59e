#include "node/commands/data/collections.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/glob.h"
#include "node/commands/data/blocking.h"
#include "node/commands/data/scan_options.h"
#include "storage/values/collection.h"

namespace lapse {
namespace {

// A request of a few bytes could otherwise keep a thread busy for hours.
constexpr int64_t kMaxRepeatedDraws = 10'000'000;

Shown WholeMember(ValueType type) {
  if (type == ValueType::kSet) return Shown::kName;
  return type == ValueType::kHash ? Shown::kNameAndValue : Shown::kNameAndScore;
}

EventClass ClassOf(ValueType type) {
  if (type == ValueType::kSet) return EventClass::kSet;
  return type == ValueType::kHash ? EventClass::kHash : EventClass::kSortedSet;
}

size_t ItemsOf(std::span<const Member> members, Shown shown) {
  return members.size() * (shown == Shown::kName || shown == Shown::kValue ? 1 : 2);
}

// About what the item's members of the same names take now.
size_t BytesReplaced(const Item& item, ValueType type, std::string_view members) {
  size_t count = 0;
  size_t bytes = 0;
  for (PackedReader reader(members); !reader.done();) {
    if (const std::optional<Member> old = item.members().Find(reader.Next(type).name)) {
      ++count;
      bytes += old->name.size() + old->value.size();
    }
  }
  return EstimateGrowth(type, count, bytes);
}

}  // namespace

Span SpanOf(int64_t first, int64_t last, size_t size) {
  const auto length = static_cast<int64_t>(size);
  first = std::max<int64_t>(first < 0 ? first + length : first, 0);
  last = std::min(last < 0 ? last + length : last, length - 1);
  if (first > last) return {};
  return {static_cast<size_t>(first), static_cast<size_t>(last - first + 1)};
}

std::string PackArguments(const Call& call, size_t first) {
  std::string packed;
  for (const std::string_view argument : call.arguments.subspan(first)) PackItem(packed, argument);
  return packed;
}

bool CheckGrowth(const Call& call, const Item& item, ValueType type, std::string_view members,
                 size_t replaced_bytes) {
  const MemoryLimit& limit = call.store().limit();
  if (limit.bytes() == SIZE_MAX) return true;
  const size_t count = CountMembers(type, members);
  const bool packed =
      !item.boxed() && count <= kMaxPackedMembers && members.size() <= kMaxPackedValueBytes;
  const size_t added = packed ? members.size() : EstimateGrowth(type, count, members.size());
  if (limit.Admits(item.memory_bytes() + added)) return true;
  if (type != ValueType::kList) replaced_bytes = BytesReplaced(item, type, members);
  return call.CheckValueSize(item.memory_bytes() - std::min(replaced_bytes, item.memory_bytes()) +
                             added);
}

void StoreResult(const Call& call, ValueType type, std::string_view members) {
  const size_t count = CountMembers(type, members);
  const size_t bytes = EstimateGrowth(type, count, members.size());
  if (!CheckGrowth(call, {}, type, members) ||
      !call.CheckNewBytes(bytes + members.size() * ClientMemory::kCopiesOfAWrite)) {
    return;
  }
  Item target = call.FindToWrite();
  if (!members.empty()) {
    call.transaction->PutCollection(target, type, members, kNoDeadline);
    call.AnnounceCommand(ClassOf(type), target);
  } else if (target) {
    call.Delete(target);
  }
  call.reply.Count(count);
}

bool CheckRoomToList(const Call& call, const Item& item, size_t most) {
  const bool list = item && item.type() == ValueType::kList;
  const size_t count = std::min(most, list ? item.list().size() : item.members().size());
  return call.CheckWorkingMemory(count * (list ? sizeof(std::string_view) : sizeof(Member)));
}

bool CheckMembersSize(const Call& call, std::span<const Member> members, Shown shown) {
  size_t bytes = shown == Shown::kNameAndScore ? members.size() * kScoreBytes : 0;
  for (const Member& member : members) {
    if (shown != Shown::kValue) bytes += member.name.size();
    if (shown == Shown::kValue || shown == Shown::kNameAndValue) bytes += member.value.size();
  }
  return call.CheckArraySize(ItemsOf(members, shown), bytes);
}

void WriteMembers(const Call& call, std::span<const Member> members, Shown shown) {
  for (const Member& member : members) {
    if (shown != Shown::kValue) call.reply.Bulk(member.name);
    if (shown == Shown::kValue || shown == Shown::kNameAndValue) call.reply.Bulk(member.value);
    if (shown == Shown::kNameAndScore) call.reply.Double(member.score());
  }
}

bool ReplyMembers(const Call& call, std::span<const Member> members, Shown shown) {
  if (!call.reply.resp3() || ItemsOf(members, shown) == members.size()) {
    return ReplyFlat(call, members, shown);
  }
  if (!CheckMembersSize(call, members, shown)) return false;
  call.reply.Array(members.size());
  for (const Member& member : members) {
    call.reply.Array(2);
    WriteMembers(call, {&member, 1}, shown);
  }
  return true;
}

bool ReplySet(const Call& call, std::span<const Member> members) {
  if (!CheckMembersSize(call, members, Shown::kName)) return false;
  call.reply.Set(members.size());
  WriteMembers(call, members, Shown::kName);
  return true;
}

bool ReplyFlat(const Call& call, std::span<const Member> members, Shown shown) {
  if (!CheckMembersSize(call, members, shown)) return false;
  call.reply.Array(ItemsOf(members, shown));
  WriteMembers(call, members, shown);
  return true;
}

void RemoveFound(const Call& call, Item& item, std::span<const Member> members,
                 std::string_view event) {
  if (members.empty()) return;
  const EventClass of_class = ClassOf(item.type());
  if (members.size() == item.members().size()) {
    call.transaction->Erase(item);
  } else {
    std::string names;
    for (const Member& member : members) PackItem(names, member.name);
    call.transaction->RemoveMembers(item, names);
  }
  call.Announce(of_class, event, item);
}

std::optional<int64_t> KeyCountAt(const Call& call, size_t index) {
  return call.IntegerAt(index, 1, "ERR numkeys should be greater than 0");
}

std::optional<MultiPop> PrepareMultiPop(const Call& call, ValueType type, std::string_view front,
                                        std::string_view back) {
  const bool blocks = call.command.Has(Command::kBlocking);
  const size_t first = blocks ? 3 : 2;
  const std::optional<int64_t> keys = KeyCountAt(call, first - 1);
  if (!keys) return std::nullopt;
  const size_t count = call.arguments.size();
  const size_t end_index = static_cast<size_t>(*keys) + first;
  if (end_index >= count) return call.Refuse(kSyntaxError);
  MultiPop pop{.from_back = call.Is(end_index, back)};
  if (!pop.from_back && !call.Is(end_index, front)) return call.Refuse(kSyntaxError);
  if (end_index + 1 < count) {
    if (end_index + 2 == count || !call.Is(end_index + 1, "count")) {
      return call.Refuse(kSyntaxError);
    }
    const std::optional<int64_t> most =
        call.IntegerAt(end_index + 2, 1, "ERR count should be greater than 0");
    if (!most) return std::nullopt;
    if (end_index + 3 < count) return call.Refuse(kSyntaxError);
    pop.most = *most;
  }
  if (blocks) {
    const std::optional<absl::Duration> timeout = TimeoutInSecondsAt(call, 1);
    if (!timeout) return std::nullopt;
    const std::optional<Item> item =
        AwaitCollection(call, type, call.arguments.subspan(first, *keys), *timeout);
    if (!item) return std::nullopt;
    pop.item = *item;
  }
  for (size_t i = first; i < end_index && !pop.item; ++i) {
    pop.item = call.FindToWrite(i);
    if (!call.Expect(pop.item, type)) return std::nullopt;
  }
  return pop;
}

void CountMembersOf(const Call& call, ValueType type) {
  const Item item = call.Read();
  if (call.Expect(item, type)) call.reply.Count(item.members().size());
}

void HasMember(const Call& call, ValueType type) {
  const Item item = call.Read();
  if (call.Expect(item, type)) {
    call.reply.Boolean(item.members().Find(call.arguments[2]).has_value());
  }
}

void RemoveNamed(const Call& call, ValueType type) {
  Item item = call.FindToWrite();
  if (!call.Expect(item, type)) return;
  const size_t removed = call.transaction->RemoveMembers(item, PackArguments(call, 2));
  if (removed > 0) call.AnnounceCommand(ClassOf(type), item);
  call.reply.Count(removed);
}

void RandomMembers(const Call& call, ValueType type) {
  const size_t arguments = call.arguments.size();
  if (type == ValueType::kSet && arguments > 3) return call.Fail(kSyntaxError);
  const std::optional<int64_t> count = arguments > 2 ? call.NegatableAt(2) : -1;
  if (!count) return;
  const char* option = type == ValueType::kHash ? "withvalues" : "withscores";
  if (arguments > 4 || (arguments == 4 && !call.Is(3, option))) return call.Fail(kSyntaxError);
  constexpr std::string_view kOutOfRange = "ERR value is out of range";
  if (arguments == 4 && std::abs(*count) > INT64_MAX / 2) return call.Fail(kOutOfRange);
  const Item item = call.Read();
  if (!call.Expect(item, type)) return;
  if (!item) return arguments == 2 ? call.reply.Nil() : call.reply.Array(0);
  if (*count < -kMaxRepeatedDraws) return call.Fail(kOutOfRange);

  if (!(*count >= 0 ? CheckRoomToList(call, item, *count)
                    : call.CheckWorkingMemory(-*count * sizeof(Member)))) {
    return;
  }
  Random& random = call.transaction->random();
  std::vector<Member> members;
  if (*count >= 0) {
    members = item.members().Sample(*count, random);
  } else {
    members.reserve(-*count);
    item.members().Draw(-*count, random, [&](const Member& member) { members.push_back(member); });
  }
  if (arguments == 2) {
    call.ReplyBulk(members[0].name);
  } else {
    ReplyMembers(call, members, arguments == 4 ? WholeMember(type) : Shown::kName);
  }
}

void ScanMembers(const Call& call, ValueType type) {
  std::optional<uint64_t> cursor = CursorAt(call, 2);
  if (!cursor) return;
  const Item item = call.Read();
  if (!call.Expect(item, type)) return;
  const std::optional<ScanOptions> options = item ? ParseScanOptions(call, type) : ScanOptions();
  if (!options) return;
  std::vector<Member> members;
  cursor = item.members().Scan(*cursor, options->count, [&](const Member& member) {
    if (GlobMatches(options->pattern, member.name)) call.Collect(members, member);
  });
  if (call.stopped()) return;
  const Shown shown = options->names_only ? Shown::kName : WholeMember(type);
  if (!CheckMembersSize(call, members, shown)) return;
  call.reply.Array(2);
  call.reply.Bulk(absl::StrCat(*cursor));
  call.reply.Array(ItemsOf(members, shown));
  if (shown != Shown::kNameAndScore) return WriteMembers(call, members, shown);
  // Here alone a score is a string in RESP3 too.
  for (const Member& member : members) {
    call.reply.Bulk(member.name);
    call.reply.Bulk(FormatDouble(member.score()));
  }
}

}  // namespace lapse
