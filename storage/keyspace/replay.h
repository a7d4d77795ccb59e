#pragma once

#include <cstddef>

#include "storage/keyspace/transaction.h"
#include "storage/table/change.h"

namespace lapse {

// At most, in a sorted set.
inline constexpr size_t kMemberOverheadBytes = 64;

// Repeats a change that another store reported. False, with nothing changed, if it does not fit the
// data, which shows that the two stores differed. A change does not say which command made it, so
// it is announced as the plainest command with its effect. Requires: the stripes of its key and of
// its source, or all if it has no key.
[[nodiscard]] bool ApplyChange(Transaction& transaction, const Change& change);

// About the most memory that ApplyChange() adds. `item` is the change's key.
size_t GrowthOf(const Change& change, const Item& item);
// No less than that, and quick.
inline size_t MostGrowthOf(const Change& change) {
  return kMemberOverheadBytes * (1 + change.value.size()) + change.key.size() + change.offset;
}

}  // namespace lapse
