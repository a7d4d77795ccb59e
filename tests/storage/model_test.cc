// A store and a plain map are given the same seeded operations, and must agree.

#include <gtest/gtest.h>

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/random.h"
#include "tests/support/keyspace.h"
#include "tests/support/test_store.h"

namespace lapse {
namespace {

class StoreModelTest : public testing::TestWithParam<uint64_t> {
 protected:
  // With two stripes, this many keys make each table split its segments several times.
  static constexpr size_t kKeys = 24'000;

  // Some are too long for a packed entry, and one is empty.
  static std::string NameOf(size_t index) {
    if (index == 0) return "";
    return std::to_string(index) + std::string(index % 499 == 0 ? 9'000 : index % 23, '\0');
  }

  // Sizes cover the size classes, and both sides of the limit for packing.
  std::string AnyValue() {
    const uint64_t kind = random_.Below(100);
    const size_t size =
        kind == 0 ? 8'100 + random_.Below(200) : random_.Below(kind < 5 ? 8'000 : 70);
    std::string value = std::to_string(random_.Next());
    value.resize(size, static_cast<char>(random_.Next()));
    return value;
  }

  int64_t AnyDeadline() {
    const uint64_t kind = random_.Below(20);
    if (kind < 8) return kNoDeadline;
    if (kind == 8) return INT64_MAX - static_cast<int64_t>(random_.Below(2));
    return store_.now_ms() + static_cast<int64_t>(random_.Below(kind < 12 ? 100 : 20'000));
  }

  bool IsDue(const StoredValue& value) const {
    return value.deadline_ms != kNoDeadline && value.deadline_ms < store_.now_ms();
  }

  void Forget(const Keyspace::key_type& key) {
    model_.erase(key);
    if (key.first == 0) scan_owes_.erase(key.second);
  }

  // What a lookup should find. Null if nothing.
  StoredValue* Touch(const Keyspace::key_type& key) {
    client_.Select(key.first);
    const auto found = model_.find(key);
    if (found == model_.end()) return nullptr;
    if (!IsDue(found->second)) return &found->second;
    Forget(key);
    return nullptr;
  }

  void Put(const Keyspace::key_type& key) {
    Touch(key);
    const StoredValue& value = model_[key] = {AnyValue(), AnyDeadline()};
    client_.Put(key.second, value.bytes, value.deadline_ms);
  }

  void Erase(const Keyspace::key_type& key) {
    const bool exists = Touch(key) != nullptr;
    ASSERT_EQ(client_.Erase(key.second), exists);
    Forget(key);
  }

  void UseAnyKey() {
    const Keyspace::key_type key{random_.Below(8) == 0, NameOf(random_.Below(kKeys))};
    StoredValue* value = Touch(key);
    const uint64_t kind = random_.Below(8);
    if (kind == 0) {
      Erase(key);
    } else if (kind == 1 && value != nullptr) {
      Put(key);
    } else if (kind == 2) {
      const int64_t deadline_ms = AnyDeadline();
      ASSERT_EQ(client_.SetDeadline(key.second, deadline_ms), value != nullptr);
      if (value != nullptr) value->deadline_ms = deadline_ms;
    } else if (kind == 3) {
      const size_t offset = random_.Below(random_.Below(20) == 0 ? 9'000 : 50);
      const std::string bytes = AnyValue();
      ASSERT_EQ(client_.Patch(key.second, offset, bytes), value != nullptr);
      if (value == nullptr) return;
      value->bytes.resize(std::max(value->bytes.size(), offset));
      value->bytes.replace(offset, bytes.size(), bytes);
    } else {
      ASSERT_EQ(client_.Get(key.second), value ? std::optional(value->bytes) : std::nullopt);
    }
  }

  // Where the store chooses which keys to expire, the model checks and follows its choice.
  void FollowExpiries() {
    const std::vector<ChangeGroup> groups = store_.TakeGroups();
    ASSERT_TRUE(mirror_.Replay(groups));
    for (const ChangeGroup& group : groups) {
      for (const KeptChange& kept : group) {
        const Change change = kept.get();
        const Keyspace::key_type key{change.database, change.key};
        ASSERT_EQ(change.reason, DeleteReason::kExpired);
        ASSERT_TRUE(model_.contains(key) && IsDue(model_[key]));
        Forget(key);
      }
    }
  }

  // Goes on with a scan of database 0, or begins the next.
  void ScanAPage() {
    client_.Select(0);
    if (scan_cursor_ == 0) {
      scan_seen_.clear();
      for (const auto& [key, value] : model_) {
        if (key.first == 0) scan_owes_.insert(key.second);
      }
    }
    for (const std::string& key : client_.Scan(scan_cursor_, 1 + random_.Below(100))) {
      const auto found = model_.find({0, key});
      ASSERT_TRUE(found != model_.end() && !IsDue(found->second));
      ASSERT_TRUE(scan_seen_.insert(key).second) << "a key came twice";
      scan_owes_.erase(key);
    }
    FollowExpiries();
    if (scan_cursor_ != 0) return;
    ASSERT_EQ(scan_owes_.size(), 0) << "keys that were there throughout did not come";
    ++scans_;
  }

  // Called after each write of a phase.
  void DoSomethingElse() {
    UseAnyKey();
    ASSERT_TRUE(mirror_.Replay(store_.TakeGroups()));
    if (random_.Below(10) == 0) store_.clock().Advance(absl::Milliseconds(random_.Below(3)));
    if (random_.Below(40) == 0) ScanAPage();
    if (random_.Below(500) == 0) {
      client_.Expire(ExpireMode::kSampled);
      FollowExpiries();
    }
    if (random_.Below(4'000) == 0) ExpireAll();
  }

  void ExpireAll() {
    client_.Expire(ExpireMode::kExact);
    FollowExpiries();
    const auto is_due = [this](const auto& entry) { return IsDue(entry.second); };
    ASSERT_EQ(std::count_if(model_.begin(), model_.end(), is_due), 0);
  }

  void CompareAll() {
    ASSERT_TRUE(SameKeyspace(ContentsOf(store_.store()), model_));
    ASSERT_TRUE(SameKeyspace(ContentsOf(mirror_.store()), model_));
    KeyCounts counts{.keys = model_.size()};
    for (const auto& [key, value] : model_) {
      counts.with_deadline += value.deadline_ms != kNoDeadline;
      counts.deadline_sum_ms += value.deadline_ms;
    }
    const KeyCounts total = store_->Stats().total;
    EXPECT_EQ(total.keys, counts.keys);
    EXPECT_EQ(total.with_deadline, counts.with_deadline);
    EXPECT_EQ(total.deadline_sum_ms, counts.deadline_sum_ms);
  }

  Random random_{GetParam()};
  TestStore store_{GetParam(), {.databases = 2, .stripes = 2}};
  StoreClient client_{store_, GetParam()};
  // It is given only the changes that the store reports.
  TestStore mirror_{GetParam() + 1, {.databases = 2, .stripes = 4}};
  Keyspace model_;

  uint64_t scan_cursor_ = 0;
  std::set<std::string> scan_owes_;
  std::set<std::string> scan_seen_;
  int scans_ = 0;
};

TEST_P(StoreModelTest, AgreesWithAMapThroughGrowthShrinkingScansAndExpiry) {
  for (const size_t keys : {kKeys, kKeys / 4}) {
    for (size_t index = 0; index < keys && !HasFailure(); ++index) {
      Put({0, NameOf(index)});
      if (index % 8 == 0) Put({1, NameOf(index)});
      DoSomethingElse();
    }
    ASSERT_NO_FATAL_FAILURE(CompareAll());
    ASSERT_GT(model_.size(), keys / 2);

    for (size_t index = 0; index < keys && !HasFailure(); ++index) {
      if (index % 50 != 0) Erase({0, NameOf(index)});
      DoSomethingElse();
    }
    store_.clock().Advance(absl::Minutes(1));
    ExpireAll();
    ASSERT_NO_FATAL_FAILURE(CompareAll());
  }
  EXPECT_GE(scans_, 3);

  for (const uint32_t database : {0, 1}) {
    client_.Select(database);
    client_.FlushDatabase();
  }
  EXPECT_EQ(store_->used_bytes(), 0) << "the count of memory has drifted";
}

INSTANTIATE_TEST_SUITE_P(Seeds, StoreModelTest, testing::Range<uint64_t>(1, 4));

}  // namespace
}  // namespace lapse
