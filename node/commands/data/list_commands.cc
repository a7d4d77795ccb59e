#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "node/commands/data/blocking.h"
#include "node/commands/data/collections.h"
#include "node/commands/data/families.h"

namespace lapse {
namespace {

constexpr ValueType kList = ValueType::kList;
constexpr bool kFront = false;
constexpr bool kBack = true;

void AnnouncePush(const Call& call, const Item& item, bool at_back) {
  call.Announce(EventClass::kList, at_back ? "rpush" : "lpush", item);
}

void AnnouncePop(const Call& call, const Item& item, bool from_back) {
  call.Announce(EventClass::kList, from_back ? "rpop" : "lpop", item);
}

template <bool kAtBack, bool kMayCreate>
void Push(Call& call) {
  Item item = call.FindToWrite();
  if (!call.Expect(item, kList)) return;
  if (!item && !kMayCreate) return call.reply.Integer(0);
  const Arguments pushed = call.arguments.subspan(2);
  std::string packed;
  for (size_t i = 0; i < pushed.size(); ++i) {
    PackItem(packed, pushed[kAtBack ? i : pushed.size() - 1 - i]);
  }
  if (!CheckGrowth(call, item, kList, packed)) return;
  const size_t length = item.list().size();
  call.transaction->Splice(item, kAtBack ? length : 0, 0, packed);
  AnnouncePush(call, item, kAtBack);
  call.reply.Count(length + pushed.size());
}

// The items that a pop would take, in the order in which it takes them.
struct Taken {
  bool from_back;
  size_t first;
  std::vector<std::string_view> items;

  Taken(const Item& item, bool takes_last, size_t most) : from_back(takes_last) {
    const size_t length = item.list().size();
    const size_t count = std::min(most, length);
    first = from_back ? length - count : 0;
    items = item.list().Range(first, count);
    if (from_back) std::ranges::reverse(items);
  }

  void RemoveFrom(const Call& call, Item& item) const {
    call.transaction->Splice(item, first, items.size(), "");
    if (!items.empty()) AnnouncePop(call, item, from_back);
  }
};

template <bool kFromBack>
void Pop(Call& call) {
  if (call.arguments.size() > 3) return call.FailArity();
  const bool counted = call.arguments.size() == 3;
  const std::optional<int64_t> count = counted ? call.IntegerAt(2, 0, kNotPositive) : 1;
  if (!count) return;
  Item item = call.FindToWrite();
  if (!call.Expect(item, kList)) return;
  if (!item) return counted ? call.reply.NilArray() : call.reply.Nil();
  if (!CheckRoomToList(call, item, *count)) return;
  const Taken taken(item, kFromBack, *count);
  if (counted ? call.ReplyStrings(taken.items) : call.ReplyBulk(taken.items[0])) {
    taken.RemoveFrom(call, item);
  }
}

template <bool kFromBack>
void BlockingPop(Call& call) {
  std::optional<Item> item = AwaitCollection(call, kList, call.arguments.size() - 2);
  if (!item) return;
  const Taken taken(*item, kFromBack, 1);
  if (call.ReplyStrings(std::array{item->key(), taken.items[0]})) taken.RemoveFrom(call, *item);
}

void LMPop(Call& call) {
  std::optional<MultiPop> pop = PrepareMultiPop(call, kList, "left", "right");
  if (!pop) return;
  if (!pop->item) return call.reply.NilArray();
  if (!CheckRoomToList(call, pop->item, pop->most)) return;
  const Taken taken(pop->item, pop->from_back, pop->most);
  if (!call.CheckStringsSize(taken.items)) return;
  call.reply.Array(2);
  call.reply.Bulk(pop->item.key());
  call.ReplyStrings(taken.items);
  taken.RemoveFrom(call, pop->item);
}

void MoveItem(const Call& call, bool from_back, bool to_back) {
  if (call.command.Has(Command::kBlocking)) {
    // Where it cannot wait, its nil is LMOVE's.
    const bool goes_on = call.inside
                             ? TimeoutInSecondsAt(call, call.arguments.size() - 1).has_value()
                             : AwaitCollection(call, kList, 1).has_value();
    if (!goes_on) return;
  }
  Item source = call.FindToWrite(1);
  if (!call.Expect(source, kList)) return;
  if (!source) return call.reply.Nil();
  Item other = call.FindToWrite(2);
  if (!call.Expect(other, kList)) return;
  const bool rotates = source.key() == other.key();
  Item& target = rotates ? source : other;
  const Taken taken(source, from_back, 1);
  if (!call.ReplyBulk(taken.items[0])) return;
  if (rotates && from_back == to_back) {
    call.transaction->NoteWrite(source);
  } else {
    std::string packed;
    PackItem(packed, taken.items[0]);
    // The push comes first, so that a list of one item keeps its deadline when it rotates.
    call.transaction->Splice(target, to_back ? target.list().size() : 0, 0, packed);
    call.transaction->Splice(source, from_back ? source.list().size() - 1 : 0, 1, "");
  }
  AnnouncePush(call, target, to_back);
  AnnouncePop(call, source, from_back);
}

void LMove(Call& call) {
  const auto is_end = [&](size_t i) { return call.Is(i, "left") || call.Is(i, "right"); };
  if (!is_end(3) || !is_end(4)) return call.Fail(kSyntaxError);
  MoveItem(call, call.Is(3, "right"), call.Is(4, "right"));
}

void RPopLPush(Call& call) { MoveItem(call, kBack, kFront); }

void LLen(Call& call) {
  const Item item = call.Read();
  if (call.Expect(item, kList)) call.reply.Count(item.list().size());
}

std::optional<size_t> IndexIn(const Item& item, int64_t index) {
  const auto length = static_cast<int64_t>(item.list().size());
  if (index < -length || index >= length) return std::nullopt;
  return index < 0 ? index + length : index;
}

void LIndex(Call& call) {
  const Item item = call.Read();
  if (!call.Expect(item, kList)) return;
  const std::optional<int64_t> given = item ? call.IntegerAt(2) : 0;
  if (!given) return;
  const std::optional<size_t> index = IndexIn(item, *given);
  if (!index) return call.reply.Nil();
  call.ReplyBulk(item.list().Range(*index, 1)[0]);
}

void LSet(Call& call) {
  Item item = call.FindToWrite();
  if (!item) return call.Fail(kNoSuchKey);
  if (!call.Expect(item, kList)) return;
  const std::optional<int64_t> given = call.IntegerAt(2);
  if (!given) return;
  const std::optional<size_t> index = IndexIn(item, *given);
  if (!index) return call.Fail("ERR index out of range");
  const std::string packed = PackArguments(call, 3);
  if (!CheckGrowth(call, item, kList, packed, item.list().Range(*index, 1)[0].size())) return;
  call.transaction->Splice(item, *index, 1, packed);
  call.AnnounceCommand(EventClass::kList, item);
  call.reply.Ok();
}

// Looks the key up, and reads the two indexes after it.
std::optional<Span> FindSpan(const Call& call, Lookup lookup, Item& item) {
  const std::optional<int64_t> first = call.IntegerAt(2);
  const std::optional<int64_t> last = first ? call.IntegerAt(3) : std::nullopt;
  if (!last) return std::nullopt;
  item = call.Find(1, lookup);
  if (!call.Expect(item, kList)) return std::nullopt;
  return SpanOf(*first, *last, item.list().size());
}

void LRange(Call& call) {
  Item item;
  const std::optional<Span> span = FindSpan(call, Lookup::kRead, item);
  if (!span || !CheckRoomToList(call, item, span->count)) return;
  call.ReplyStrings(item.list().Range(span->first, span->count));
}

void LTrim(Call& call) {
  Item item;
  const std::optional<Span> kept = FindSpan(call, Lookup::kWrite, item);
  if (!kept) return;
  if (!item) return call.reply.Ok();
  const size_t kept_end = kept->first + kept->count;
  const size_t length = item.list().size();
  if (kept_end < length) call.transaction->Splice(item, kept_end, length - kept_end, "");
  if (kept->first > 0) call.transaction->Splice(item, 0, kept->first, "");
  call.transaction->NoteWrite(item);  // As in Redis, though all may be kept.
  call.AnnounceCommand(EventClass::kList, item);
  call.reply.Ok();
}

void LInsert(Call& call) {
  const bool after = call.Is(2, "after");
  if (!after && !call.Is(2, "before")) return call.Fail(kSyntaxError);
  Item item = call.FindToWrite();
  if (!call.Expect(item, kList)) return;
  if (!item) return call.reply.Integer(0);
  std::optional<size_t> pivot;
  item.list().Walk(kFront, [&](size_t index, std::string_view value) {
    if (value == call.arguments[3]) pivot = index;
    return !pivot;
  });
  if (!pivot) return call.reply.Integer(-1);
  const std::string packed = PackArguments(call, 4);
  if (!CheckGrowth(call, item, kList, packed)) return;
  call.transaction->Splice(item, *pivot + (after ? 1 : 0), 0, packed);
  call.AnnounceCommand(EventClass::kList, item);
  call.reply.Count(item.list().size());
}

void LRem(Call& call) {
  const std::optional<int64_t> count = call.NegatableAt(2);
  if (!count) return;
  Item item = call.FindToWrite();
  if (!call.Expect(item, kList)) return;
  if (!item) return call.reply.Integer(0);
  const std::string_view unwanted = call.arguments[3];
  const size_t most = *count == 0 ? item.list().size() : std::abs(*count);
  size_t first = 0;
  if (*count < 0) {
    size_t met = 0;
    item.list().Walk(kBack, [&](size_t index, std::string_view value) {
      first = index;
      return value != unwanted || ++met < most;
    });
  }
  const size_t removed = call.transaction->RemoveEqual(item, first, most, unwanted);
  if (removed > 0) call.AnnounceCommand(EventClass::kList, item);
  call.reply.Count(removed);
}

struct PositionOptions {
  std::optional<int64_t> rank = 1;
  std::optional<int64_t> count;
  std::optional<int64_t> max_length = 0;
};

std::optional<PositionOptions> ParsePositionOptions(const Call& call) {
  PositionOptions options;
  for (size_t i = 3; i < call.arguments.size(); i += 2) {
    std::optional<int64_t> read;
    if (i + 1 == call.arguments.size()) return call.Refuse(kSyntaxError);
    if (call.Is(i, "rank")) {
      read = options.rank = call.NegatableAt(i + 1);
      if (read == 0) {
        return call.Refuse(
            "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... "
            "or use negative to start from the end of the list");
      }
    } else if (call.Is(i, "count")) {
      read = options.count = call.IntegerAt(i + 1, 0, "ERR COUNT can't be negative");
    } else if (call.Is(i, "maxlen")) {
      read = options.max_length = call.IntegerAt(i + 1, 0, "ERR MAXLEN can't be negative");
    } else {
      call.Fail(kSyntaxError);
    }
    if (!read) return std::nullopt;
  }
  return options;
}

void LPos(Call& call) {
  const std::optional<PositionOptions> options = ParsePositionOptions(call);
  if (!options) return;
  const Item item = call.Read();
  if (!call.Expect(item, kList)) return;
  const auto or_all = [](int64_t limit) -> size_t { return limit == 0 ? SIZE_MAX : limit; };
  const size_t most = or_all(options->count.value_or(1));
  size_t looks_left = or_all(*options->max_length);
  int64_t skips_left = std::abs(*options->rank) - 1;
  std::vector<size_t> found;
  item.list().Walk(*options->rank < 0, [&](size_t index, std::string_view value) {
    if (value == call.arguments[2] && skips_left-- <= 0) found.push_back(index);
    return found.size() < most && --looks_left > 0;
  });
  if (!options->count) return found.empty() ? call.reply.Nil() : call.reply.Count(found[0]);
  if (!call.CheckArraySize(found.size(), 0)) return;
  call.reply.Array(found.size());
  for (const size_t index : found) call.reply.Count(index);
}

using enum Command::Access;
using enum Command::Keys;
using enum Command::Flag;

constexpr auto kListCommands = std::to_array<Command>({
    {"lpush", -3, kGrow, kFirst, Push<kFront, true>, "key item...",
     "Adds each item at the front, and returns the length.", kFast},
    {"rpush", -3, kGrow, kFirst, Push<kBack, true>, "key item...", "LPUSH at the back.", kFast},
    {"lpushx", -3, kGrow, kFirst, Push<kFront, false>, "key item...", "LPUSH, if the list exists.",
     kFast},
    {"rpushx", -3, kGrow, kFirst, Push<kBack, false>, "key item...", "RPUSH, if the list exists.",
     kFast},
    {"lpop", -2, kWrite, kFirst, Pop<kFront>, "key [count]",
     "Removes and returns items from the front.", kFast},
    {"rpop", -2, kWrite, kFirst, Pop<kBack>, "key [count]", "LPOP from the back.", kFast},
    {"lmpop", -4, kWrite, kCounted, LMPop, "numkeys key... LEFT|RIGHT [COUNT n]",
     "Pops from the first of the lists that exists."},
    {"lmove", 5, kGrow, kFirstTwo, LMove, "source target LEFT|RIGHT LEFT|RIGHT",
     "Pops an item, pushes it, and returns it."},
    {"rpoplpush", 3, kGrow, kFirstTwo, RPopLPush, "source target", "LMOVE with RIGHT LEFT."},
    {"blpop", -3, kWrite, kAllButLast, BlockingPop<kFront>, "key... seconds",
     "Waits until one of the lists exists, and pops from its front. 0 seconds is for ever.",
     kBlocking},
    {"brpop", -3, kWrite, kAllButLast, BlockingPop<kBack>, "key... seconds", "BLPOP from the back.",
     kBlocking},
    {"blmpop", -5, kWrite, kSecondCounted, LMPop, "seconds numkeys key... LEFT|RIGHT [COUNT n]",
     "LMPOP, which waits for a list.", kBlocking},
    {"blmove", 6, kGrow, kFirstTwo, LMove, "source target LEFT|RIGHT LEFT|RIGHT seconds",
     "LMOVE, which waits for the source.", kBlocking},
    {"brpoplpush", 4, kGrow, kFirstTwo, RPopLPush, "source target seconds",
     "BLMOVE with RIGHT LEFT.", kBlocking},
    {"llen", 2, kRead, kFirst, LLen, "key", "Counts the items.", kFast},
    {"lindex", 3, kRead, kFirst, LIndex, "key index",
     "Returns an item. A negative index counts from the end."},
    {"lset", 4, kGrow, kFirst, LSet, "key index item", "Replaces an item."},
    {"lrange", 4, kRead, kFirst, LRange, "key first last", "Returns a run of items."},
    {"ltrim", 4, kWrite, kFirst, LTrim, "key first last", "Keeps only a run of items."},
    {"linsert", 5, kGrow, kFirst, LInsert, "key BEFORE|AFTER pivot item",
     "Inserts an item beside the first that equals the pivot."},
    {"lrem", 4, kWrite, kFirst, LRem, "key count item",
     "Removes equal items: that many from the front, from the back if negative, or all if 0."},
    {"lpos", -3, kRead, kFirst, LPos, "key item [RANK n] [COUNT n] [MAXLEN n]",
     "Returns the indexes of equal items."},
});

}  // namespace

std::span<const Command> ListCommands() { return kListCommands; }

}  // namespace lapse
