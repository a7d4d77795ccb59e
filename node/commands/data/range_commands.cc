// Ranges of a sorted set. Each kind of bound is first turned into ranks.

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "node/commands/data/collections.h"
#include "node/commands/data/families.h"
#include "node/commands/data/floats.h"

namespace lapse {
namespace {

enum class By : uint8_t { kRank, kScore, kName };

struct Bound {
  int64_t rank = 0;
  double score = 0;
  std::string_view name;
  bool excluded = false;
  int beyond_names = 0;  // -1 for "-", and 1 for "+".
};

std::optional<Bound> BoundAt(const Call& call, size_t index, By by) {
  const std::string_view text = call.arguments[index];
  const bool excluded = text.starts_with('(');
  if (by == By::kRank) {
    const std::optional<int64_t> rank = call.IntegerAt(index);
    return rank ? std::optional(Bound{.rank = *rank}) : std::nullopt;
  }
  if (by == By::kScore) {
    const std::optional<double> score = ParseScoreBound(text.substr(excluded ? 1 : 0));
    if (!score) return call.Refuse("ERR min or max is not a float");
    return Bound{.score = *score, .excluded = excluded};
  }
  if (text == "-" || text == "+") return Bound{.beyond_names = text == "+" ? 1 : -1};
  if (!excluded && !text.starts_with('[')) {
    return call.Refuse("ERR min or max not valid string range item");
  }
  return Bound{.name = text.substr(1), .excluded = excluded};
}

// How many members lie below the bound, or at it too.
size_t CountBelow(const MemberView& members, By by, const Bound& bound, bool or_at) {
  if (bound.beyond_names != 0) return bound.beyond_names < 0 ? 0 : members.size();
  return members.CountWhile([&](double score, std::string_view name) {
    if (by == By::kScore) return or_at ? score <= bound.score : score < bound.score;
    return or_at ? name <= bound.name : name < bound.name;
  });
}

struct Query {
  std::optional<By> by;
  std::optional<bool> reversed;
  size_t key_index = 1;
  bool with_scores = false;
  int64_t offset = 0;
  int64_t limit = -1;
};

// Looks the key up, and finds the ranks that the two bounds after it select.
std::optional<Span> SelectRange(const Call& call, const Query& query, Lookup lookup, Item& item) {
  const By by = query.by.value_or(By::kRank);
  const bool reversed = query.reversed.value_or(false);
  std::optional<Bound> low = BoundAt(call, query.key_index + 1, by);
  std::optional<Bound> high = low ? BoundAt(call, query.key_index + 2, by) : std::nullopt;
  if (!high) return std::nullopt;
  item = call.Find(query.key_index, lookup);
  if (!call.Expect(item, ValueType::kSortedSet)) return std::nullopt;
  const MemberView members = item.members();
  if (by == By::kRank) {
    Span span = SpanOf(low->rank, high->rank, members.size());
    if (reversed) span.first = members.size() - span.first - span.count;
    return span;
  }
  if (reversed) std::swap(low, high);
  const size_t first = CountBelow(members, by, *low, low->excluded);
  const size_t end = CountBelow(members, by, *high, !high->excluded);
  // As unsigned numbers, a negative offset skips all and a negative limit takes all.
  const auto skipped = static_cast<size_t>(query.offset);
  if (end <= first || skipped >= end - first) return Span();
  const size_t count = std::min(end - first - skipped, static_cast<size_t>(query.limit));
  return Span{reversed ? end - skipped - count : first + skipped, count};
}

bool ParseOptions(const Call& call, Query& query) {
  const bool stores = query.key_index == 2;
  for (size_t i = query.key_index + 3; i < call.arguments.size(); ++i) {
    if (!stores && call.Is(i, "withscores")) {
      query.with_scores = true;
    } else if (call.Is(i, "limit") && i + 2 < call.arguments.size()) {
      const std::optional<int64_t> offset = call.IntegerAt(++i);
      const std::optional<int64_t> limit = offset ? call.IntegerAt(++i) : std::nullopt;
      if (!limit) return false;
      query.offset = *offset;
      query.limit = *limit;
    } else if (!query.reversed.has_value() && call.Is(i, "rev")) {
      query.reversed = true;
    } else if (!query.by && (call.Is(i, "byscore") || call.Is(i, "bylex"))) {
      query.by = call.Is(i, "bylex") ? By::kName : By::kScore;
    } else {
      return call.Deny(kSyntaxError);
    }
  }
  if (query.limit != -1 && query.by.value_or(By::kRank) == By::kRank) {
    return call.Deny(
        "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX");
  }
  if (query.with_scores && query.by == By::kName) {
    return call.Deny("ERR syntax error, WITHSCORES not supported in combination with BYLEX");
  }
  return true;
}

void RunRange(const Call& call, Query query) {
  if (!ParseOptions(call, query)) return;
  Item item;
  const std::optional<Span> span = SelectRange(call, query, Lookup::kRead, item);
  if (!span || !CheckRoomToList(call, item, span->count)) return;
  std::vector<Member> members = item.members().Range(span->first, span->count);
  if (query.key_index == 2) {
    std::string packed;
    for (const Member& member : members) PackMember(packed, ValueType::kSortedSet, member);
    return StoreResult(call, ValueType::kSortedSet, packed);
  }
  if (query.reversed.value_or(false)) std::ranges::reverse(members);
  ReplyMembers(call, members, query.with_scores ? Shown::kNameAndScore : Shown::kName);
}

void ZRange(Call& call) { RunRange(call, {}); }

void ZRangeStore(Call& call) { RunRange(call, {.key_index = 2}); }

template <By kBy, bool kReversed>
void ZRangeBy(Call& call) {
  RunRange(call, {.by = kBy, .reversed = kReversed});
}

template <By kBy>
void ZCount(Call& call) {
  Item item;
  const std::optional<Span> span = SelectRange(call, {.by = kBy}, Lookup::kRead, item);
  if (span) call.reply.Count(span->count);
}

template <By kBy>
void ZRemRange(Call& call) {
  Item item;
  const std::optional<Span> span = SelectRange(call, {.by = kBy}, Lookup::kWrite, item);
  if (!span) return;
  if (item && span->count == item.members().size()) {
    call.transaction->Erase(item);
    call.AnnounceCommand(EventClass::kSortedSet, item);
  } else {
    RemoveFound(call, item, item.members().Range(span->first, span->count), call.command.name);
  }
  call.reply.Count(span->count);
}

using enum Command::Access;
using enum Command::Keys;
using enum Command::Flag;

constexpr auto kRangeCommands = std::to_array<Command>({
    {"zrange", -4, kRead, kFirst, ZRange,
     "key start stop [BYSCORE|BYLEX] [REV] [LIMIT offset count] [WITHSCORES]",
     "Returns members by rank, score or name. A bound that begins with `(` is left out."},
    {"zrangestore", -5, kGrow, kFirstAndSource, ZRangeStore,
     "target source start stop [BYSCORE|BYLEX] [REV] [LIMIT offset count]", "Stores a ZRANGE."},
    {"zrevrange", -4, kRead, kFirst, ZRangeBy<By::kRank, true>, "key start stop [WITHSCORES]",
     "ZRANGE with REV."},
    {"zrangebyscore", -4, kRead, kFirst, ZRangeBy<By::kScore, false>,
     "key min max [WITHSCORES] [LIMIT offset count]", "ZRANGE with BYSCORE."},
    {"zrevrangebyscore", -4, kRead, kFirst, ZRangeBy<By::kScore, true>,
     "key max min [WITHSCORES] [LIMIT offset count]", "ZRANGE with BYSCORE and REV."},
    {"zrangebylex", -4, kRead, kFirst, ZRangeBy<By::kName, false>,
     "key min max [LIMIT offset count]", "ZRANGE with BYLEX, for members of one score."},
    {"zrevrangebylex", -4, kRead, kFirst, ZRangeBy<By::kName, true>,
     "key max min [LIMIT offset count]", "ZRANGE with BYLEX and REV."},
    {"zcount", 4, kRead, kFirst, ZCount<By::kScore>, "key min max", "Counts a range of scores.",
     kFast},
    {"zlexcount", 4, kRead, kFirst, ZCount<By::kName>, "key min max", "Counts a range of names.",
     kFast},
    {"zremrangebyrank", 4, kWrite, kFirst, ZRemRange<By::kRank>, "key start stop",
     "Removes a range of ranks."},
    {"zremrangebyscore", 4, kWrite, kFirst, ZRemRange<By::kScore>, "key min max",
     "Removes a range of scores."},
    {"zremrangebylex", 4, kWrite, kFirst, ZRemRange<By::kName>, "key min max",
     "Removes a range of names."},
});

}  // namespace

std::span<const Command> RangeCommands() { return kRangeCommands; }

}  // namespace lapse
