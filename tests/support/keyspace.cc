#include "tests/support/keyspace.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "common/text.h"
#include "storage/transaction.h"

namespace lapse {
namespace {

std::string DescribeKey(const Keyspace& keyspace, Keyspace::const_iterator at) {
  if (at == keyspace.end()) return "no more keys";
  return absl::StrCat("db=", at->first.first, " ", Quoted(at->first.second), " ",
                      Quoted(at->second.bytes), " deadline=", at->second.deadline_ms);
}

}  // namespace

Keyspace ContentsOf(Store& store) {
  Accessor accessor = Accessor::ForReplay(store);
  Transaction transaction(accessor, kAllStripes);
  Keyspace contents;
  for (uint32_t database = 0; database < store.databases(); ++database) {
    transaction.Scan(database, 0, SIZE_MAX, [&](const Entry& entry) {
      const auto [at, is_new] = contents.try_emplace({database, std::string(entry.key())});
      LAPSE_CHECK(is_new);
      at->second = {std::string(entry.string()), entry.deadline_ms()};
    });
  }
  return contents;
}

testing::AssertionResult SameKeyspace(const Keyspace& actual, const Keyspace& expected) {
  const auto [found, wanted] =
      std::mismatch(actual.begin(), actual.end(), expected.begin(), expected.end());
  if (found == actual.end() && wanted == expected.end()) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << actual.size() << " keys where " << expected.size() << " were expected, and first "
         << DescribeKey(actual, found) << " in place of " << DescribeKey(expected, wanted);
}

}  // namespace lapse
