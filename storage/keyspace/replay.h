#pragma once

#include "storage/keyspace/transaction.h"
#include "storage/table/change.h"

namespace lapse {

// Repeats a change that another store reported. False, with nothing changed, if it does not fit the
// data, which shows that the two stores differed. A change does not say which command made it, so
// it is announced as the plainest command with its effect. Requires: the stripes of its key and of
// its source, or all if it has no key.
[[nodiscard]] bool ApplyChange(Transaction& transaction, const Change& change);

}  // namespace lapse
