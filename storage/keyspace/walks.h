#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "storage/keyspace/transaction.h"

// Going over many keys.
namespace lapse {

// Due keys are included. Requires: all stripes.
size_t CountKeys(const LockedStripes& locked, uint32_t database);
// A key that a lookup would find, if a bounded search meets one. Failing that, a hidden one.
// Requires: all stripes.
std::optional<std::string_view> PickRandomKey(Transaction& transaction, uint32_t database);
// Visits about `count` keys that a lookup would find, in an interval of hashes that begins at
// `cursor`. Returns the next cursor, or 0 at the end. Requires: all stripes.
uint64_t ScanKeys(Transaction& transaction, uint32_t database, uint64_t cursor, size_t count,
                  absl::FunctionRef<void(const Entry&)> visit);

// The last hash of an interval from `first`, in the same held stripe, that is quick to go through.
uint64_t ChunkEnd(const LockedStripes& locked, uint64_t first);
// In all databases, due keys included. Requires: the interval lies in one held stripe.
void ForEachEntry(const LockedStripes& locked, HashInterval interval,
                  absl::FunctionRef<void(uint32_t database, const Entry&)> visit);

}  // namespace lapse
