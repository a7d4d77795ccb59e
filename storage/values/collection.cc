#include "storage/values/collection.h"

#include "storage/values/block_list.h"
#include "storage/values/member_table.h"
#include "storage/values/sorted_set.h"

namespace lapse {

ObjectRef Collection::Make(ValueType type, const KeyHasher& hasher) {
  if (type == ValueType::kList) return ObjectRef::Make<BlockList>();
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
  // A header, the allocator's rounding and a share of a table that has just grown.
  constexpr size_t kTableBytes = 8 + 15 + 19;
  constexpr size_t kTreeBytes = 36;
  if (type == ValueType::kList) return bytes + count;
  return bytes + count * (kTableBytes + (type == ValueType::kSortedSet ? kTreeBytes : 0));
}

}  // namespace lapse
