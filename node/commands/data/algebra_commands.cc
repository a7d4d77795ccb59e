// Unions, intersections and differences, of sets and of sorted sets.

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "node/commands/data/collections.h"
#include "node/commands/data/families.h"
#include "node/commands/data/floats.h"

namespace lapse {
namespace {

enum class Operation : uint8_t { kUnion, kIntersection, kDifference };
enum class Output : uint8_t { kReply, kStore, kCount };
enum class Aggregate : uint8_t { kSum, kMin, kMax };

struct Scored {
  std::string_view name;
  double score;
};

struct Source {
  MemberView members;
  size_t size;
  double weight = 1;

  // The members of a plain set have no value, and score 1.
  double ScoreOf(const Member& member) const {
    return weight * (member.value.empty() ? 1 : member.score());
  }
};

// With its place in a hash table.
constexpr size_t kIndexedBytes = 128;

double ZeroIfNan(double score) { return std::isnan(score) ? 0 : score; }

struct Algebra {
  std::vector<Source> sources;
  Aggregate aggregate = Aggregate::kSum;
  bool with_scores = false;
  size_t limit = SIZE_MAX;

  double Combine(double total, double score) const {
    if (aggregate == Aggregate::kSum) return ZeroIfNan(total + score);
    return aggregate == Aggregate::kMin ? std::min(total, score) : std::max(total, score);
  }

  std::vector<Scored> Unite(const Call& call) const {
    std::vector<Scored> result;
    if (!call.CheckWorkingMemory(sources.back().size * kIndexedBytes)) return result;
    result.reserve(sources.back().size);
    // With the store's seeded hash, since clients choose the names.
    absl::flat_hash_map<std::string_view, size_t, KeyHasher> indexes(sources.back().size,
                                                                     call.store().hasher());
    for (const Source& source : sources) {
      source.members.Scan(0, SIZE_MAX, [&](const Member& member) {
        if (call.stopped()) return;
        const double score = ZeroIfNan(source.ScoreOf(member));
        const auto [found, is_new] = indexes.try_emplace(member.name, result.size());
        if (is_new) return call.Collect(result, {member.name, score}, kIndexedBytes);
        result[found->second].score = Combine(result[found->second].score, score);
      });
    }
    return result;
  }

  // The members of the first source that all the others have, or that none has.
  std::vector<Scored> Filter(const Call& call, bool in_others) const {
    constexpr size_t kPageMembers = 256;
    std::vector<Scored> result;
    const auto consider = [&](const Member& member) {
      double total = ZeroIfNan(sources[0].ScoreOf(member));
      for (const Source& other : std::span(sources).subspan(1)) {
        const std::optional<Member> found = other.members.Find(member.name);
        if (found.has_value() != in_others) return;
        if (found) total = Combine(total, other.ScoreOf(*found));
      }
      if (result.size() < limit) call.Collect(result, {member.name, total});
    };
    uint64_t cursor = 0;
    do {
      cursor = sources[0].members.Scan(cursor, kPageMembers, consider);
    } while (cursor != 0 && result.size() < limit && !call.stopped());
    return result;
  }

  // The result is incomplete if the call has stopped.
  std::vector<Scored> Run(const Call& call, Operation operation) {
    if (operation != Operation::kDifference) std::ranges::stable_sort(sources, {}, &Source::size);
    if (operation == Operation::kUnion) return Unite(call);
    if (operation == Operation::kDifference && sources.size() > 2) return Subtract(call);
    return Filter(call, operation == Operation::kIntersection);
  }

  // Looking each member up in many small sources would take the product of the two numbers.
  std::vector<Scored> Subtract(const Call& call) {
    absl::flat_hash_map<std::string_view, bool, KeyHasher> unwanted(0, call.store().hasher());
    const size_t first_size = sources[0].size;
    const auto smaller =
        std::partition(sources.begin() + 1, sources.end(),
                       [&](const Source& other) { return other.size > first_size; });
    for (auto source = smaller; source != sources.end(); ++source) {
      const size_t size_before = unwanted.size();
      source->members.Scan(0, SIZE_MAX, [&](const Member& member) { unwanted[member.name]; });
      if (!call.CheckWorkingMemory((unwanted.size() - size_before) * kIndexedBytes)) return {};
    }
    sources.erase(smaller, sources.end());
    std::vector<Scored> result = Filter(call, false);
    std::erase_if(result, [&](const Scored& member) { return unwanted.contains(member.name); });
    return result;
  }
};

bool ReadSources(const Call& call, size_t first, size_t count, ValueType type, Algebra& algebra) {
  for (size_t i = first; i < first + count; ++i) {
    const Item item = call.Read(i);
    if (!item.CanBe(ValueType::kSet) && !call.Expect(item, type)) return false;
    algebra.sources.push_back({item.members(), item.members().size()});
  }
  return true;
}

bool ReadWeights(const Call& call, size_t& index, Algebra& algebra) {
  for (Source& source : algebra.sources) {
    const std::optional<double> weight = ParseDouble(call.arguments[++index]);
    if (!weight) return call.Deny("ERR weight value is not a float");
    source.weight = *weight;
  }
  return true;
}

bool ParseOptions(const Call& call, size_t first, Operation operation, Output output,
                  Algebra& algebra) {
  const bool weighs = operation != Operation::kDifference && output != Output::kCount;
  for (size_t i = first; i < call.arguments.size(); ++i) {
    const size_t after = call.arguments.size() - 1 - i;
    if (weighs && after >= algebra.sources.size() && call.Is(i, "weights")) {
      if (!ReadWeights(call, i, algebra)) return false;
    } else if (weighs && after > 0 && call.Is(i, "aggregate")) {
      ++i;
      algebra.aggregate = call.Is(i, "min") ? Aggregate::kMin : Aggregate::kSum;
      if (call.Is(i, "max")) algebra.aggregate = Aggregate::kMax;
      if (algebra.aggregate == Aggregate::kSum && !call.Is(i, "sum")) {
        return call.Deny(kSyntaxError);
      }
    } else if (output == Output::kReply && call.Is(i, "withscores")) {
      algebra.with_scores = true;
    } else if (output == Output::kCount && after > 0 && call.Is(i, "limit")) {
      const std::optional<int64_t> limit = call.IntegerAt(++i, 0, "ERR LIMIT can't be negative");
      if (!limit) return false;
      algebra.limit = *limit == 0 ? SIZE_MAX : *limit;
    } else {
      return call.Deny(kSyntaxError);
    }
  }
  return true;
}

void Finish(const Call& call, ValueType type, Operation operation, Output output,
            Algebra& algebra) {
  std::vector<Scored> result = algebra.Run(call, operation);
  if (call.stopped()) return;
  if (output == Output::kCount) return call.reply.Count(result.size());
  if (output == Output::kStore) {
    size_t packed_bytes = 0;
    for (const Scored& one : result) packed_bytes += one.name.size() + 2 * sizeof one.score;
    if (!call.CheckNewBytes(result.size() * sizeof(Scored) + packed_bytes)) return;
    std::string packed;
    packed.reserve(packed_bytes);
    for (const auto [name, score] : std::exchange(result, {})) {
      type == ValueType::kSet ? PackItem(packed, name) : PackScored(packed, name, score);
    }
    return StoreResult(call, type, packed);
  }
  if (type == ValueType::kSortedSet) {
    std::ranges::sort(result, {}, [](const Scored& one) { return std::tie(one.score, one.name); });
  }
  if (!call.CheckWorkingMemory(result.size() * sizeof(Member))) return;
  std::vector<Member> members;
  members.reserve(result.size());
  for (const Scored& one : result) {
    members.push_back({one.name, {reinterpret_cast<const char*>(&one.score), sizeof one.score}});
  }
  const Shown shown = algebra.with_scores ? Shown::kNameAndScore : Shown::kName;
  type == ValueType::kSet ? ReplySet(call, members) : ReplyMembers(call, members, shown);
}

template <Operation kOperation, Output kOutput>
void OfSets(Call& call) {
  const size_t first = kOutput == Output::kStore ? 2 : 1;
  Algebra algebra;
  if (!ReadSources(call, first, call.arguments.size() - first, ValueType::kSet, algebra)) return;
  Finish(call, ValueType::kSet, kOperation, kOutput, algebra);
}

void SInterCard(Call& call) {
  const std::optional<int64_t> keys = KeyCountAt(call, 1);
  if (!keys) return;
  if (static_cast<size_t>(*keys) > call.arguments.size() - 2) {
    return call.Fail("ERR Number of keys can't be greater than number of args");
  }
  Algebra algebra;
  if (ParseOptions(call, 2 + *keys, Operation::kIntersection, Output::kCount, algebra) &&
      ReadSources(call, 2, *keys, ValueType::kSet, algebra)) {
    Finish(call, ValueType::kSet, Operation::kIntersection, Output::kCount, algebra);
  }
}

template <Operation kOperation, Output kOutput>
void OfSortedSets(Call& call) {
  const size_t first = kOutput == Output::kStore ? 3 : 2;
  const std::optional<int64_t> keys = call.IntegerAt(first - 1);
  if (!keys) return;
  if (*keys < 1) {
    return call.Fail(absl::StrCat("ERR at least 1 input key is needed for '",
                                  ToAbsl(call.command.name), "' command"));
  }
  if (static_cast<size_t>(*keys) > call.arguments.size() - first) return call.Fail(kSyntaxError);
  Algebra algebra;
  if (ReadSources(call, first, *keys, ValueType::kSortedSet, algebra) &&
      ParseOptions(call, first + *keys, kOperation, kOutput, algebra)) {
    Finish(call, ValueType::kSortedSet, kOperation, kOutput, algebra);
  }
}

using enum Command::Access;
using enum Command::Keys;
using enum Operation;
using enum Output;

constexpr const char* kWeighted =
    "numkeys key... [WEIGHTS weight...] [AGGREGATE SUM|MIN|MAX] [WITHSCORES]";
constexpr const char* kWeightedStore =
    "target numkeys key... [WEIGHTS weight...] [AGGREGATE SUM|MIN|MAX]";

constexpr auto kAlgebraCommands = std::to_array<Command>({
    {"sunion", -2, kRead, kAll, OfSets<kUnion, kReply>, "key...",
     "Returns the members of any of the sets."},
    {"sinter", -2, kRead, kAll, OfSets<kIntersection, kReply>, "key...",
     "Returns the members that all the sets have."},
    {"sdiff", -2, kRead, kAll, OfSets<kDifference, kReply>, "key...",
     "Returns the members that only the first set has."},
    {"sunionstore", -3, kGrow, kFirstAndSources, OfSets<kUnion, kStore>, "target key...",
     "Stores a SUNION."},
    {"sinterstore", -3, kGrow, kFirstAndSources, OfSets<kIntersection, kStore>, "target key...",
     "Stores a SINTER."},
    {"sdiffstore", -3, kGrow, kFirstAndSources, OfSets<kDifference, kStore>, "target key...",
     "Stores a SDIFF."},
    {"sintercard", -3, kRead, kCounted, SInterCard, "numkeys key... [LIMIT n]", "Counts a SINTER."},
    {"zunion", -3, kRead, kCounted, OfSortedSets<kUnion, kReply>, kWeighted,
     "SUNION that combines scores. The members of a plain set score 1.", 0,
     Command::Group::kSortedSet},
    {"zinter", -3, kRead, kCounted, OfSortedSets<kIntersection, kReply>, kWeighted,
     "SINTER that combines scores.", 0, Command::Group::kSortedSet},
    {"zdiff", -3, kRead, kCounted, OfSortedSets<kDifference, kReply>, "numkeys key... [WITHSCORES]",
     "SDIFF that keeps scores.", 0, Command::Group::kSortedSet},
    {"zunionstore", -4, kGrow, kFirstAndCounted, OfSortedSets<kUnion, kStore>, kWeightedStore,
     "Stores a ZUNION.", 0, Command::Group::kSortedSet},
    {"zinterstore", -4, kGrow, kFirstAndCounted, OfSortedSets<kIntersection, kStore>,
     kWeightedStore, "Stores a ZINTER.", 0, Command::Group::kSortedSet},
    {"zdiffstore", -4, kGrow, kFirstAndCounted, OfSortedSets<kDifference, kStore>,
     "target numkeys key...", "Stores a ZDIFF.", 0, Command::Group::kSortedSet},
    {"zintercard", -3, kRead, kCounted, OfSortedSets<kIntersection, kCount>,
     "numkeys key... [LIMIT n]", "Counts a ZINTER.", 0, Command::Group::kSortedSet},
});

}  // namespace

std::span<const Command> AlgebraCommands() { return kAlgebraCommands; }

}  // namespace lapse
