#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "node/commands/data/blocking.h"
#include "node/commands/data/collections.h"
#include "node/commands/data/families.h"
#include "node/commands/data/floats.h"

namespace lapse {
namespace {

constexpr ValueType kSortedSet = ValueType::kSortedSet;

struct AddOptions {
  bool if_missing = false;
  bool if_present = false;
  bool if_greater = false;
  bool if_less = false;
  bool count_changes = false;
  bool increment = false;
  size_t first_score = 2;

  bool needs_old_scores() const {
    return if_missing || if_present || if_greater || if_less || count_changes || increment;
  }
  bool Allow(std::optional<double> old, double score) const {
    if (!old) return !if_present;
    return !if_missing && !(if_greater && score <= *old) && !(if_less && score >= *old);
  }
};

std::optional<AddOptions> ParseAddOptions(const Call& call, bool increment) {
  AddOptions options{.increment = increment};
  for (size_t& i = options.first_score; i < call.arguments.size(); ++i) {
    bool* flag = nullptr;
    if (call.Is(i, "nx")) flag = &options.if_missing;
    if (call.Is(i, "xx")) flag = &options.if_present;
    if (call.Is(i, "gt")) flag = &options.if_greater;
    if (call.Is(i, "lt")) flag = &options.if_less;
    if (call.Is(i, "ch")) flag = &options.count_changes;
    if (call.Is(i, "incr")) flag = &options.increment;
    if (flag == nullptr) break;
    *flag = true;
  }
  const size_t rest = call.arguments.size() - options.first_score;
  if (rest == 0 || rest % 2 != 0) return call.Refuse(kSyntaxError);
  if (options.if_missing && options.if_present) {
    return call.Refuse("ERR XX and NX options at the same time are not compatible");
  }
  if (options.if_missing + options.if_greater + options.if_less > 1) {
    return call.Refuse("ERR GT, LT, and/or NX options at the same time are not compatible");
  }
  if (options.increment && rest > 2) {
    return call.Refuse("ERR INCR option supports a single increment-element pair");
  }
  return options;
}

// Adds those of `given` that the options allow.
void AddChecked(const Call& call, Item& item, const AddOptions& options, std::string_view given) {
  std::map<std::string_view, double> written;  // A member may be named twice.
  std::string allowed;
  std::optional<double> last_score;
  size_t changed = 0;
  for (PackedReader reader(given); !reader.done();) {
    const Member member = reader.Next(kSortedSet);
    std::optional<double> old;
    if (const auto earlier = written.find(member.name); earlier != written.end()) {
      old = earlier->second;
    } else if (const std::optional<Member> stored = item.members().Find(member.name)) {
      old = stored->score();
    }
    if (old && options.if_missing) continue;
    const double score = member.score() + (options.increment ? old.value_or(0) : 0);
    if (std::isnan(score)) return call.Fail("ERR resulting score is not a number (NaN)");
    if (!options.Allow(old, score)) continue;
    last_score = score;
    if (old == score) continue;
    ++changed;
    PackScored(allowed, member.name, score);
    if (!reader.done()) written[member.name] = score;
  }
  if (!CheckGrowth(call, item, kSortedSet, allowed)) return;
  const size_t added = changed > 0 ? call.transaction->AddMembers(item, kSortedSet, allowed) : 0;
  if (changed > 0) {
    call.Announce(EventClass::kSortedSet, options.increment ? "zincr" : "zadd", item);
  }
  if (!options.increment) return call.reply.Count(options.count_changes ? changed : added);
  last_score ? call.reply.Double(*last_score) : call.reply.Nil();
}

template <bool kIncrement>
void ZAdd(Call& call) {
  const std::optional<AddOptions> options = ParseAddOptions(call, kIncrement);
  if (!options) return;
  std::string given;
  for (size_t i = options->first_score; i < call.arguments.size(); i += 2) {
    const std::optional<double> score = ParseDouble(call.arguments[i]);
    if (!score) return call.Fail(kNotAFloat);
    PackScored(given, call.arguments[i + 1], *score);
  }
  Item item = call.FindToWrite();
  if (!call.Expect(item, kSortedSet)) return;
  // Only a change is announced, and only the old scores tell of one.
  if (options->needs_old_scores() || call.transaction->announces()) {
    return AddChecked(call, item, *options, given);
  }
  if (!CheckGrowth(call, item, kSortedSet, given)) return;
  call.reply.Count(call.transaction->AddMembers(item, kSortedSet, given));
}

template <bool kMany>
void ZScore(Call& call) {
  const Item item = call.Read();
  if (!call.Expect(item, kSortedSet)) return;
  const size_t count = call.arguments.size() - 2;
  if (kMany && !call.CheckArraySize(count, count * kScoreBytes)) return;
  if (kMany) call.reply.Array(count);
  for (const std::string_view name : call.arguments.subspan(2)) {
    const std::optional<Member> member = item.members().Find(name);
    member ? call.reply.Double(member->score()) : call.reply.Nil();
  }
}

template <bool kFromTop>
void ZRank(Call& call) {
  if (call.arguments.size() > 4) return call.FailArity();
  const bool with_score = call.arguments.size() == 4;
  if (with_score && !call.Is(3, "withscore")) return call.Fail(kSyntaxError);
  const Item item = call.Read();
  if (!call.Expect(item, kSortedSet)) return;
  const MemberView members = item.members();
  const std::optional<Member> member = members.Find(call.arguments[2]);
  if (!member) return with_score ? call.reply.NilArray() : call.reply.Nil();
  const size_t rank = members.CountWhile(
      [&](double score, std::string_view name) { return RanksBefore(score, name, *member); });
  if (with_score) call.reply.Array(2);
  call.reply.Count(kFromTop ? members.size() - 1 - rank : rank);
  if (with_score) call.reply.Double(member->score());
}

std::vector<Member> Extremes(const Item& item, bool from_top, size_t most) {
  const size_t size = item.members().size();
  const size_t count = std::min(most, size);
  std::vector<Member> members = item.members().Range(from_top ? size - count : 0, count);
  if (from_top) std::ranges::reverse(members);
  return members;
}

template <bool kFromTop>
void ZPop(Call& call) {
  if (call.arguments.size() > 3) return call.Fail(kSyntaxError);
  const std::optional<int64_t> count =
      call.arguments.size() == 3 ? call.IntegerAt(2, 0, kNotPositive) : 1;
  if (!count) return;
  Item item = call.FindToWrite();
  if (!call.Expect(item, kSortedSet) || !CheckRoomToList(call, item, *count)) return;
  const std::vector<Member> taken = Extremes(item, kFromTop, *count);
  const auto reply = call.arguments.size() == 3 ? ReplyMembers : ReplyFlat;
  if (reply(call, taken, Shown::kNameAndScore)) {
    RemoveFound(call, item, taken, kFromTop ? "zpopmax" : "zpopmin");
  }
}

template <bool kFromTop>
void BlockingZPop(Call& call) {
  std::optional<Item> item = AwaitCollection(call, kSortedSet, call.arguments.size() - 2);
  if (!item) return;
  const std::vector<Member> taken = Extremes(*item, kFromTop, 1);
  if (!call.CheckArraySize(3, item->key().size() + taken[0].name.size() + kScoreBytes)) return;
  call.reply.Array(3);
  call.reply.Bulk(item->key());
  WriteMembers(call, taken, Shown::kNameAndScore);
  RemoveFound(call, *item, taken, kFromTop ? "zpopmax" : "zpopmin");
}

void ZMPop(Call& call) {
  std::optional<MultiPop> pop = PrepareMultiPop(call, kSortedSet, "min", "max");
  if (!pop) return;
  if (!pop->item) return call.reply.NilArray();
  if (!CheckRoomToList(call, pop->item, pop->most)) return;
  const std::vector<Member> taken = Extremes(pop->item, pop->from_back, pop->most);
  if (!CheckMembersSize(call, taken, Shown::kNameAndScore)) return;
  call.reply.Array(2);
  call.reply.Bulk(pop->item.key());
  call.reply.Array(taken.size());
  for (const Member& member : taken) ReplyFlat(call, {&member, 1}, Shown::kNameAndScore);
  RemoveFound(call, pop->item, taken, pop->from_back ? "zpopmax" : "zpopmin");
}

using enum Command::Access;
using enum Command::Keys;
using enum Command::Flag;

constexpr auto kSortedSetCommands = std::to_array<Command>({
    {"zadd", -4, kGrow, kFirst, ZAdd<false>, "key [NX|XX] [GT|LT] [CH] [INCR] score member...",
     "Writes members' scores, and returns how many members are new.", kFast},
    {"zincrby", 4, kGrow, kFirst, ZAdd<true>, "key amount member", "Adds to a member's score.",
     kFast},
    {"zrem", -3, kWrite, kFirst, For<RemoveNamed, kSortedSet>, "key member...",
     "Removes members, and returns how many there were.", kFast},
    {"zcard", 2, kRead, kFirst, For<CountMembersOf, kSortedSet>, "key", "Counts the members.",
     kFast},
    {"zscore", 3, kRead, kFirst, ZScore<false>, "key member", "Returns the score, or nil.", kFast},
    {"zmscore", -3, kRead, kFirst, ZScore<true>, "key member...", "ZSCORE for each.", kFast},
    {"zrank", -3, kRead, kFirst, ZRank<false>, "key member [WITHSCORE]",
     "Returns how many members come before this one.", kFast},
    {"zrevrank", -3, kRead, kFirst, ZRank<true>, "key member [WITHSCORE]", "ZRANK from the top.",
     kFast},
    {"zpopmin", -2, kWrite, kFirst, ZPop<false>, "key [count]",
     "Removes and returns the lowest members.", kFast},
    {"zpopmax", -2, kWrite, kFirst, ZPop<true>, "key [count]", "ZPOPMIN from the top.", kFast},
    {"zmpop", -4, kWrite, kCounted, ZMPop, "numkeys key... MIN|MAX [COUNT n]",
     "Pops from the first of the sorted sets that exists."},
    {"bzpopmin", -3, kWrite, kAllButLast, BlockingZPop<false>, "key... seconds",
     "Waits until one of the sorted sets exists, and pops its lowest member.", kFast | kBlocking},
    {"bzpopmax", -3, kWrite, kAllButLast, BlockingZPop<true>, "key... seconds",
     "BZPOPMIN from the top.", kFast | kBlocking},
    {"bzmpop", -5, kWrite, kSecondCounted, ZMPop, "seconds numkeys key... MIN|MAX [COUNT n]",
     "ZMPOP, which waits for a sorted set.", kBlocking},
    {"zrandmember", -2, kRead, kFirst, For<RandomMembers, kSortedSet>, "key [count [WITHSCORES]]",
     "SRANDMEMBER on a sorted set."},
    {"zscan", -3, kRead, kFirst, For<ScanMembers, kSortedSet>,
     "key cursor [MATCH pattern] [COUNT n] [NOSCORES]", "SCAN on members."},
});

}  // namespace

std::span<const Command> SortedSetCommands() { return kSortedSetCommands; }

}  // namespace lapse
