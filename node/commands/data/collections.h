#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "node/exec/call.h"
#include "storage/values/packed.h"

// What the commands of several collection types share. A function that returns
// false or nothing has failed the call.
namespace lapse {

// A run of indexes or ranks.
struct Span {
  size_t first = 0;
  size_t count = 0;
};
// From two indexes that are both included, and count from the end if negative.
Span SpanOf(int64_t first, int64_t last, size_t size);

// The arguments from `first` on, packed.
std::string PackArguments(const Call& call, size_t first);

// Whether maxmemory could hold the key once it has these packed members too. They replace
// those of the same names, or `replaced_bytes` of a list.
bool CheckGrowth(const Call& call, const Item& item, ValueType type, std::string_view members,
                 size_t replaced_bytes = 0);
// Makes the first key this collection, or removes it if there are no members, and replies how many.
void StoreResult(const Call& call, ValueType type, std::string_view members);

// The most that a score takes as text.
inline constexpr size_t kScoreBytes = 24;

// Asks for the memory of a vector of up to `most` of the item's members. It may park the call.
bool CheckRoomToList(const Call& call, const Item& item, size_t most = SIZE_MAX);

// What a reply shows of each member.
enum class Shown : uint8_t { kName, kValue, kNameAndValue, kNameAndScore };
bool CheckMembersSize(const Call& call, std::span<const Member> members, Shown shown);
// Writes the members as items of an array that has been begun.
void WriteMembers(const Call& call, std::span<const Member> members, Shown shown);
// Replies with an array. In RESP3, two things of one member are an array in that.
bool ReplyMembers(const Call& call, std::span<const Member> members, Shown shown);
// Replies with one array, in any protocol.
bool ReplyFlat(const Call& call, std::span<const Member> members, Shown shown);
bool ReplySet(const Call& call, std::span<const Member> members);

// Removes members that were read from the item, and announces `event` if there are any.
void RemoveFound(const Call& call, Item& item, std::span<const Member> members,
                 std::string_view event);

// The number of keys, at `index`, of SINTERCARD, LMPOP and ZMPOP.
std::optional<int64_t> KeyCountAt(const Call& call, size_t index);

// The arguments of LMPOP and ZMPOP, which name the two ends `front` and `back`. Their blocking
// forms give nothing while they wait.
struct MultiPop {
  Item item;  // The first key that exists, if any does.
  bool from_back = false;
  size_t most = 1;
};
std::optional<MultiPop> PrepareMultiPop(const Call& call, ValueType type, std::string_view front,
                                        std::string_view back);

// Whole commands, for a hash, a set or a sorted set.
void CountMembersOf(const Call& call, ValueType type);
void HasMember(const Call& call, ValueType type);
void RemoveNamed(const Call& call, ValueType type);
void RandomMembers(const Call& call, ValueType type);
void ScanMembers(const Call& call, ValueType type);

// Makes one of those a row's handler.
template <void (*kRun)(const Call&, ValueType), ValueType kType>
void For(Call& call) {
  kRun(call, kType);
}

}  // namespace lapse
