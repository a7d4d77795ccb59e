#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "storage/keyspace/store.h"
#include "storage/table/change.h"

namespace lapse {

struct StoredValue {
  // A collection is packed, and that of a hash or a set is sorted by name.
  std::string bytes;
  int64_t deadline_ms = kNoDeadline;
  ValueType type = ValueType::kString;

  bool operator==(const StoredValue&) const = default;
};

// A store's data as a plain map, by database and key.
using Keyspace = std::map<std::pair<uint32_t, std::string>, StoredValue>;

// Due keys are included, and none is removed.
Keyspace ContentsOf(Store& store);

// A name that begins with `prefix`, and that a snapshot meets in its first stripe, or in its last.
std::string FirstStripeKey(const Store& store, std::string_view prefix);
std::string LastStripeKey(const Store& store, std::string_view prefix);

bool IsWritingSnapshot(Store& store);
// Whether a snapshot that is being written has yet to add a key that it had passed.
bool HasLateKeys(Store& store);

// Names the first difference, where EXPECT_EQ would print both maps.
testing::AssertionResult SameKeyspace(const Keyspace& actual, const Keyspace& expected);

}  // namespace lapse
