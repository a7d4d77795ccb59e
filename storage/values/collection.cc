#include "storage/values/collection.h"

#include <algorithm>
#include <bit>

#include "storage/values/block_list.h"
#include "storage/values/member_table.h"
#include "storage/values/ordered_table.h"
#include "storage/values/sorted_set.h"

namespace lapse {

ObjectRef Collection::Make(ValueType type, const KeyHasher& hasher) {
  if (type == ValueType::kList) return ObjectRef::Make<BlockList>();
  if (type == ValueType::kStream) return ObjectRef::Make<OrderedTable>();
  if (type == ValueType::kSortedSet) return ObjectRef::Make<SortedSet>(hasher);
  return ObjectRef::Make<MemberTable>(type, hasher);
}

std::string Collection::PackAll() const {
  std::string packed;
  for (uint64_t cursor = PackSome(0, packed); cursor != 0;) cursor = PackSome(cursor, packed);
  return packed;
}

Change Extension(ValueType type, size_t size, std::string_view members) {
  if (type != ValueType::kList) return {.effect = Effect::kAdd, .value = members, .type = type};
  return {.effect = Effect::kSplice, .value = members, .offset = size, .type = type};
}

size_t EstimateGrowth(ValueType type, size_t count, size_t bytes) {
  // Each member's share of a table, and of a tree, that has just grown.
  constexpr size_t kTableBytes = 19;
  constexpr size_t kTreeBytes = 36;
  // The allocator's sizes are 16 bytes apart, and further up there are four to each doubling.
  const bool in_blocks = type == ValueType::kList || type == ValueType::kStream;
  if (in_blocks || count == 0) return bytes + bytes / 4 + count;
  const size_t entry_bytes = sizeof(Entry) + bytes / count;
  const size_t rounding = std::max<size_t>(std::bit_floor(entry_bytes) / 4, 16);
  return count *
         (entry_bytes + rounding + kTableBytes + (type == ValueType::kSortedSet ? kTreeBytes : 0));
}

}  // namespace lapse
