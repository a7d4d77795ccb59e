#include <algorithm>
#include <array>
#include <optional>

#include "node/commands/data/families.h"
#include "node/commands/data/time_argument.h"
#include "node/exec/call.h"

namespace lapse {
namespace {

constexpr ValueType kString = ValueType::kString;

struct SetOptions {
  enum class Condition : uint8_t { kNone, kAbsent, kPresent, kEqual };

  Condition condition = Condition::kNone;
  std::string_view expected;
  bool get = false;
  bool keep_deadline = false;
  std::optional<TimeUnit> unit;
  size_t time_index = 0;

  // Repeating an option is legal, and giving two of a kind is not.
  bool Require(Condition wanted) {
    if (condition != Condition::kNone && condition != wanted) return false;
    condition = wanted;
    return true;
  }

  bool Allow(const Item& item) const {
    if (condition == Condition::kNone) return true;
    if (!item) return condition == Condition::kAbsent;
    return condition == Condition::kPresent ||
           (condition == Condition::kEqual && item.string() == expected);
  }
};

bool ParseSetOptions(const Call& call, SetOptions& options) {
  using enum SetOptions::Condition;
  for (size_t i = 3; i < call.arguments.size(); ++i) {
    const bool has_next = i + 1 < call.arguments.size();
    bool legal = true;
    if (const std::optional<TimeUnit> unit = TimeUnitAt(call, i)) {
      legal = has_next && options.unit.value_or(*unit) == *unit;
      options.unit = unit;
      options.time_index = ++i;
    } else if (call.Is(i, "nx")) {
      legal = options.Require(kAbsent);
    } else if (call.Is(i, "xx")) {
      legal = options.Require(kPresent);
    } else if (call.Is(i, "ifeq") && has_next) {
      legal = options.condition == kNone;
      options.condition = kEqual;
      options.expected = call.arguments[++i];
    } else if (call.Is(i, "get")) {
      options.get = true;
    } else {
      legal = options.keep_deadline = call.Is(i, "keepttl");
    }
    if (!legal) return false;
  }
  return !(options.unit && options.keep_deadline);
}

void SetWith(const Call& call, std::string_view value, const SetOptions& options) {
  std::optional<int64_t> deadline_ms;
  if (options.unit) {
    deadline_ms = DeadlineAt(call, options.time_index, *options.unit, 1);
    if (!deadline_ms) return;
  }
  Item item = call.Find(1, options.get ? Lookup::kRead : Lookup::kWrite);
  if (options.condition == SetOptions::Condition::kEqual && !call.Expect(item, kString)) return;
  if (options.get && !call.ReplyValue(item)) return;
  if (!options.Allow(item)) {
    if (!options.get) call.reply.Nil();
    return;
  }
  if (!deadline_ms) {
    call.transaction->PutString(item, value,
                                options.keep_deadline ? item.deadline_ms() : kNoDeadline);
    call.Announce(EventClass::kString, "set", item);
  } else if (*deadline_ms > call.transaction->now_ms()) {
    call.transaction->PutString(item, value, *deadline_ms);
    call.Announce(EventClass::kString, "set", item);
    call.Announce(EventClass::kGeneric, "expire", item);
  } else if (item) {
    call.transaction->ExpireNow(item);
  }
  if (!options.get) call.reply.Ok();
}

[[gnu::flatten]] void Set(Call& call) {
  SetOptions options;
  if (!ParseSetOptions(call, options)) return call.Fail(kSyntaxError);
  SetWith(call, call.arguments[2], options);
}

template <TimeUnit kUnit>
void SetWithTime(Call& call) {
  SetWith(call, call.arguments[3], {.unit = kUnit, .time_index = 2});
}

void GetSet(Call& call) { SetWith(call, call.arguments[2], {.get = true}); }

[[gnu::flatten]] void Get(Call& call) { call.ReplyValue(call.Read()); }

void GetDel(Call& call) {
  Item item = call.Read();
  if (call.ReplyValue(item) && item) call.Delete(item);
}

void GetEx(Call& call) {
  bool persist = false;
  std::optional<TimeUnit> unit;
  size_t time_index = 0;
  for (size_t i = 2; i < call.arguments.size(); ++i) {
    const std::optional<TimeUnit> named = TimeUnitAt(call, i);
    if (named && i + 1 < call.arguments.size() && !persist && unit.value_or(*named) == *named) {
      unit = named;
      time_index = ++i;
    } else if (call.Is(i, "persist") && !unit) {
      persist = true;
    } else {
      return call.Fail(kSyntaxError);
    }
  }
  std::optional<int64_t> deadline_ms;
  if (unit) {
    deadline_ms = DeadlineAt(call, time_index, *unit, 1);
    if (!deadline_ms) return;
  }
  Item item = call.Read();
  if (!call.ReplyValue(item) || !item) return;
  if (deadline_ms) {
    SetOrExpire(*call.transaction, item, *deadline_ms);
  } else if (persist && item.deadline_ms() != kNoDeadline) {
    call.transaction->SetDeadline(item, kNoDeadline);
    call.Announce(EventClass::kGeneric, "persist", item);
  }
}

void MGet(Call& call) {
  call.transaction->Prefetch(call.session.database, {call.arguments.subspan(1)});
  // A short request can name one long value many times, so the size is known first.
  size_t bytes = 0;
  for (size_t i = 1; i < call.arguments.size(); ++i) {
    bytes += call.Find(i, Lookup::kPeek).string().size();
  }
  if (!call.CheckArraySize(call.arguments.size() - 1, bytes)) return;
  call.reply.Array(call.arguments.size() - 1);
  for (size_t i = 1; i < call.arguments.size(); ++i) {
    const Item item = call.Read(i);
    const StringValue value = item.string();
    (item && item.type() == kString) ? call.ReplyPart(value, 0, value.size()) : call.reply.Nil();
  }
}

void PutPairs(const Call& call) {
  for (size_t i = 1; i < call.arguments.size(); i += 2) {
    Item item = call.FindToWrite(i);
    call.transaction->PutString(item, call.arguments[i + 1], kNoDeadline);
    call.Announce(EventClass::kString, "set", item);
  }
}

void MSet(Call& call) {
  call.transaction->Prefetch(call.session.database, {call.arguments.subspan(1), 2});
  PutPairs(call);
  call.reply.Ok();
}

void MSetNx(Call& call) {
  for (size_t i = 1; i < call.arguments.size(); i += 2) {
    if (call.FindToWrite(i)) return call.reply.Boolean(false);
  }
  PutPairs(call);
  call.reply.Boolean(true);
}

void ReplyLength(const Call& call, const Item& item) {
  if (call.Expect(item, kString)) call.reply.Count(item.string().size());
}

void StrLen(Call& call) { ReplyLength(call, call.Read()); }

void WriteAt(const Call& call, Item& item, uint64_t offset, std::string_view bytes) {
  if (!call.Expect(item, kString)) return;
  if (offset + bytes.size() > call.max_string_bytes()) {
    return call.Fail({v1::ERROR_REASON_OVER_LIMIT,
                      "ERR string exceeds maximum allowed size (proto-max-bulk-len)"});
  }
  if (!call.CheckValueSize(item.key().size() + offset + bytes.size())) return;
  if (offset > item.string().size() && !call.CheckNewBytes(offset - item.string().size())) return;
  const bool whole = !item && offset == 0;
  if (!item) call.transaction->PutString(item, whole ? bytes : "", kNoDeadline);
  if (!whole && !bytes.empty()) call.transaction->Patch(item, offset, bytes);
  if (bytes.empty()) call.transaction->NoteWrite(item);
  call.AnnounceCommand(EventClass::kString, item);
  call.reply.Count(item.string().size());
}

void Append(Call& call) {
  Item item = call.FindToWrite();
  WriteAt(call, item, item.string().size(), call.arguments[2]);
}

void SetRange(Call& call) {
  const std::optional<int64_t> offset = call.IntegerAt(2);
  if (!offset) return;
  if (*offset < 0) return call.Fail("ERR offset is out of range");
  Item item = call.FindToWrite();
  if (call.arguments[3].empty()) return ReplyLength(call, item);
  WriteAt(call, item, *offset, call.arguments[3]);
}

void GetRange(Call& call) {
  const std::optional<int64_t> start = call.IntegerAt(2);
  const std::optional<int64_t> end = start ? call.IntegerAt(3) : std::nullopt;
  if (!start || !end) return;
  const Item item = call.Read();
  if (!call.Expect(item, kString)) return;
  const StringValue value = item.string();
  const auto length = static_cast<int64_t>(value.size());
  const auto from_front = [&](int64_t index) {
    return index < 0 ? std::max<int64_t>(index + length, 0) : index;
  };
  const int64_t first = from_front(*start);
  const int64_t last = std::min(from_front(*end), length - 1);
  const bool empty = first > last || (*start < 0 && *start > *end);
  const size_t count = empty ? 0 : last - first + 1;
  if (call.CheckReplySize(count)) call.ReplyPart(value, empty ? 0 : first, count);
}

using enum Command::Access;
using enum Command::Keys;
using enum Command::Flag;

constexpr auto kStringCommands = std::to_array<Command>({
    {"get", 2, kRead, kFirst, Get, "key", "Returns the value, or nil.", kBrief | kFast},
    {"set", -3, kGrow, kFirst, Set,
     "key value [NX|XX|IFEQ old] [GET] [EX s|PX ms|EXAT unix-s|PXAT unix-ms|KEEPTTL]",
     "Writes a value, and replaces the deadline.", kBrief},
    {"setex", 4, kGrow, kFirst, SetWithTime<kSeconds>, "key seconds value", "SET with EX.", kBrief},
    {"psetex", 4, kGrow, kFirst, SetWithTime<kMilliseconds>, "key ms value", "SET with PX.",
     kBrief},
    {"setnx", 3, kGrow, kFirst, MSetNx, "key value", "Writes a key that is missing.", kFast},
    {"getset", 3, kGrow, kFirst, GetSet, "key value", "SET with GET.", kFast},
    {"getdel", 2, kWrite, kFirst, GetDel, "key", "Returns the value, and removes the key.", kFast},
    {"getex", -2, kWrite, kFirst, GetEx, "key [EX s|PX ms|EXAT unix-s|PXAT unix-ms|PERSIST]",
     "Returns the value, and changes the deadline.", kFast},
    {"mget", -2, kRead, kAll, MGet, "key...", "Returns each key's value, or nil.", kFast},
    {"mset", -3, kGrow, kPairs, MSet, "key value...", "Writes all the keys at once."},
    {"msetnx", -3, kGrow, kPairs, MSetNx, "key value...", "MSET, if all the keys are missing."},
    {"strlen", 2, kRead, kFirst, StrLen, "key", "Returns the value's length.", kFast},
    {"append", 3, kGrow, kFirst, Append, "key bytes", "Adds to the end of the value.", kFast},
    {"setrange", 4, kGrow, kFirst, SetRange, "key offset bytes",
     "Overwrites part of the value, padding with zero bytes."},
    {"getrange", 4, kRead, kFirst, GetRange, "key first last",
     "Returns part of the value. A negative index counts from the end."},
    {"substr", 4, kRead, kFirst, GetRange, "key first last", "The old name of GETRANGE."},
});

}  // namespace

std::span<const Command> StringCommands() { return kStringCommands; }

}  // namespace lapse
