#include "tests/support/keyspace.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "common/text.h"
#include "storage/keyspace/snapshot_coverage.h"
#include "storage/keyspace/walks.h"

namespace lapse {
namespace {

std::string DescribeKey(const Keyspace& keyspace, Keyspace::const_iterator at) {
  if (at == keyspace.end()) return "no more keys";
  return absl::StrCat("db=", at->first.first, " ", Quoted(at->first.second), " ",
                      TypeName(at->second.type), " ", Quoted(at->second.bytes),
                      " deadline=", at->second.deadline_ms);
}

// The same for equal values, however they are stored.
std::string BytesOf(const Entry& entry) {
  const ValueType type = entry.type();
  if (type == ValueType::kString) return entry.string().Copy();
  if (type == ValueType::kStream) return static_cast<const Collection*>(entry.object())->PackAll();
  std::string packed;
  if (type == ValueType::kList) {
    const ListView list(entry.payload());
    for (const std::string_view item : list.Range(0, list.size())) PackItem(packed, item);
    return packed;
  }
  const MemberView view(entry.payload());
  const bool ranked = type == ValueType::kSortedSet;
  std::vector<Member> members = ranked ? view.Range(0, view.size()) : view.All();
  if (!ranked) std::ranges::sort(members, {}, &Member::name);
  for (const Member& member : members) PackMember(packed, type, member);
  return packed;
}

std::string KeyInStripe(const Store& store, size_t stripe, std::string_view prefix) {
  for (int attempt = 0;; ++attempt) {
    std::string key = absl::StrCat(std::string(prefix), ":", attempt);
    if (store.StripeOf(store.hasher()(key)) == stripe) return key;
  }
}

}  // namespace

Keyspace ContentsOf(Store& store) {
  Accessor accessor = Accessor::ForReplay(store);
  Transaction transaction(accessor, kAllStripes);
  Keyspace contents;
  for (uint32_t database = 0; database < store.databases(); ++database) {
    ScanKeys(transaction, database, 0, SIZE_MAX, [&](const Entry& entry) {
      const auto [at, is_new] = contents.try_emplace({database, std::string(entry.key())});
      LAPSE_CHECK(is_new);
      at->second = {BytesOf(entry), entry.deadline_ms(), entry.type()};
    });
  }
  return contents;
}

std::string FirstStripeKey(const Store& store, std::string_view prefix) {
  return KeyInStripe(store, 0, prefix);
}

std::string LastStripeKey(const Store& store, std::string_view prefix) {
  return KeyInStripe(store, store.stripe_count() - 1, prefix);
}

bool IsWritingSnapshot(Store& store) {
  const LockedStripes locked(store, StripeSet::Of(0));
  return !store.snapshots().empty();
}

bool HasLateKeys(Store& store) {
  if (!IsWritingSnapshot(store)) return false;
  const LockedStripes locked(store, kAllStripes);
  return std::ranges::any_of(store.snapshots(),
                             [](const SnapshotCoverage* one) { return one->CountLate() > 0; });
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
