#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <vector>

#include "tests/support/test_store.h"

namespace lapse {
namespace {

using absl::Milliseconds;
using testing::ElementsAre;
using testing::IsEmpty;

class ExpiryTest : public testing::Test {
 protected:
  // Returns their deadline, and forgets the changes.
  int64_t PutKeys(const std::string& prefix, int count, absl::Duration ttl) {
    const int64_t deadline_ms = store_.now_ms() + absl::ToInt64Milliseconds(ttl);
    for (int i = 0; i < count; ++i) client_.Put(prefix + std::to_string(i), "value", deadline_ms);
    store_.TakeGroups();
    return deadline_ms;
  }

  // Checks that each group since the last call is one key's expiry, and returns the keys.
  std::vector<std::string> ExpiredKeys(int64_t deadline_ms, uint32_t database = 0) {
    std::vector<std::string> keys;
    for (const ChangeGroup& group : store_.TakeGroups()) {
      EXPECT_EQ(group.size(), 1);
      const Change change = group[0].get();
      EXPECT_EQ(change.effect, Effect::kDelete);
      EXPECT_EQ(change.reason, DeleteReason::kExpired);
      EXPECT_EQ(change.deadline_ms, deadline_ms);
      EXPECT_EQ(change.database, database);
      keys.emplace_back(change.key);
    }
    return keys;
  }

  StoreCounters counters() { return store_->Stats().counters; }

  TestStore store_;
  StoreClient client_{store_};
  ManualClock& clock_ = store_.clock();
};

TEST_F(ExpiryTest, KeyLivesThroughItsDeadlineAndThenAReadExpiresIt) {
  const int64_t deadline_ms = PutKeys("key", 1, Milliseconds(100));
  clock_.Advance(absl::Microseconds(100'999));
  EXPECT_EQ(client_.Get("key0"), "value");

  clock_.Advance(absl::Microseconds(1));
  EXPECT_EQ(client_.KeyCount(), 1);
  EXPECT_EQ(client_.Get("key0"), std::nullopt);
  EXPECT_EQ(client_.Get("key0"), std::nullopt);
  EXPECT_THAT(ExpiredKeys(deadline_ms), ElementsAre("key0"));
  EXPECT_EQ(client_.KeyCount(), 0);
  EXPECT_EQ(counters().expired_lazily, 1);
  EXPECT_EQ(counters().hits, 1);
  EXPECT_EQ(counters().misses, 2);
}

TEST_F(ExpiryTest, WriteToADueKeyReportsTheExpiryFirstInTheSameGroup) {
  PutKeys("key", 1, Milliseconds(1));
  clock_.Advance(Milliseconds(2));
  client_.Put("key0", "new");
  const std::vector<ChangeGroup> groups = store_.TakeGroups();
  ASSERT_THAT(groups, ElementsAre(testing::SizeIs(2)));
  EXPECT_EQ(groups[0][0].get().reason, DeleteReason::kExpired);
  EXPECT_EQ(groups[0][1].get(), (Change{.effect = Effect::kPut, .key = "key0", .value = "new"}));
}

TEST_F(ExpiryTest, TimeStandsStillInsideATransaction) {
  PutKeys("key", 1, Milliseconds(1));
  client_.With("key0", [&](Transaction& transaction, Item& /*item*/) {
    clock_.Advance(absl::Hours(1));
    EXPECT_TRUE(transaction.Find(0, "key0", Lookup::kRead));
  });
}

TEST_F(ExpiryTest, RandomKeyFindsTheOneLiveKeyAmongManyDueOnes) {
  PutKeys("due", 5'000, Milliseconds(1));
  client_.Put("live", "value");
  clock_.Advance(Milliseconds(2));
  EXPECT_EQ(client_.RandomKey(), "live");
  client_.Erase("live");
  EXPECT_EQ(client_.RandomKey(), std::nullopt);
}

TEST_F(ExpiryTest, RandomKeyRemovesOnlyAFewOfManyDueKeys) {
  PutKeys("due", 5'000, Milliseconds(1));
  clock_.Advance(Milliseconds(2));
  EXPECT_EQ(client_.RandomKey(), std::nullopt);
  EXPECT_THAT(client_.KeyCount(), testing::AllOf(testing::Gt(4'500), testing::Lt(5'000)));
}

TEST_F(ExpiryTest, ExactModeRemovesEveryDueKeyAndNoOther) {
  client_.Select(15);
  PutKeys("live", 20'000, Milliseconds(11));
  const int64_t deadline_ms = PutKeys("due", 300, Milliseconds(10));
  clock_.Advance(Milliseconds(10));
  client_.Expire(ExpireMode::kExact);
  EXPECT_THAT(store_.TakeGroups(), IsEmpty());

  clock_.Advance(Milliseconds(1));
  client_.Expire(ExpireMode::kExact);
  EXPECT_EQ(ExpiredKeys(deadline_ms, 15).size(), 300);
  EXPECT_EQ(client_.KeyCount(), 20'000);
  EXPECT_EQ(counters().expired_actively, 300);
}

TEST_F(ExpiryTest, ExactModeWaitsUntilTheNextKeyIsDueButASecondAtMost) {
  EXPECT_EQ(client_.Expire(ExpireMode::kExact), absl::Seconds(1));
  PutKeys("key", 1, Milliseconds(1'200));
  EXPECT_EQ(client_.Expire(ExpireMode::kExact), absl::Seconds(1));
  clock_.Advance(absl::Seconds(1));
  EXPECT_EQ(client_.Expire(ExpireMode::kExact), Milliseconds(201));
}

TEST_F(ExpiryTest, ExactModeGoesByEachKeysLatestDeadline) {
  PutKeys("key", 3, Milliseconds(100));
  const int64_t sooner_ms = store_.now_ms() + 10;
  client_.SetDeadline("key0", sooner_ms);
  client_.SetDeadline("key1", store_.now_ms() + 60'000);
  client_.SetDeadline("key2", kNoDeadline);
  store_.TakeGroups();

  clock_.Advance(Milliseconds(11));
  client_.Expire(ExpireMode::kExact);
  EXPECT_THAT(ExpiredKeys(sooner_ms), ElementsAre("key0"));
  clock_.Advance(Milliseconds(100));
  EXPECT_EQ(client_.Expire(ExpireMode::kExact), absl::Seconds(1));
  EXPECT_EQ(client_.KeyCount(), 2);
}

TEST_F(ExpiryTest, SliceStopsWhenItsBudgetIsSpentAndAsksToGoOnAtOnce) {
  PutKeys("key", 10'000, Milliseconds(1));
  clock_.Advance(Milliseconds(2));
  for (size_t before = 10'000; before > 0; before = client_.KeyCount()) {
    ASSERT_EQ(client_.Expire(ExpireMode::kExact, absl::ZeroDuration()), absl::ZeroDuration());
    ASSERT_LT(client_.KeyCount(), before);
    ASSERT_LT(before - client_.KeyCount(), 300);
  }
}

TEST_F(ExpiryTest, DeadlinesFollowTheWallClockWhenItIsStepped) {
  PutKeys("key", 1, Milliseconds(10));
  clock_.StepWallClock(-absl::Hours(1));
  clock_.Advance(absl::Minutes(1));
  client_.Expire(ExpireMode::kExact);
  EXPECT_EQ(client_.KeyCount(), 1);
  clock_.StepWallClock(absl::Hours(1));
  client_.Expire(ExpireMode::kExact);
  EXPECT_EQ(client_.KeyCount(), 0);
}

TEST_F(ExpiryTest, ListenerHearsOnlyOfADeadlineThatComesSooner) {
  std::vector<int64_t> heard;
  store_->set_deadline_listener([&](size_t, int64_t earliest_ms) { heard.push_back(earliest_ms); });
  const int64_t now_ms = store_.now_ms();
  for (const int64_t ttl_ms : {50, 80, 20}) client_.Put("key", "value", now_ms + ttl_ms);
  EXPECT_THAT(heard, ElementsAre(now_ms + 50, now_ms + 20));
}

TEST_F(ExpiryTest, SampledModeGoesOnWhileManyKeysAreDue) {
  const int64_t deadline_ms = PutKeys("due", 5'000, Milliseconds(1));
  clock_.Advance(Milliseconds(2));
  EXPECT_EQ(client_.Expire(ExpireMode::kSampled), Milliseconds(100));
  EXPECT_EQ(ExpiredKeys(deadline_ms).size(), 5'000);
}

TEST_F(ExpiryTest, SampledModeLeavesAFewDueKeysAmongManyToLaterCycles) {
  PutKeys("live", 5'000, absl::Hours(24));
  const int64_t deadline_ms = PutKeys("due", 100, Milliseconds(1));
  const auto run_cycles = [&](int cycles) {
    for (int i = 0; i < cycles; ++i) {
      clock_.Advance(Milliseconds(100));
      client_.Expire(ExpireMode::kSampled);
    }
    return ExpiredKeys(deadline_ms).size();
  };
  const size_t early = run_cycles(10);
  EXPECT_LT(early, 25);
  EXPECT_EQ(early + run_cycles(2'000), 100);
}

TEST_F(ExpiryTest, SampledModeIsNoFasterWithAnExpirerForEachStripe) {
  PutKeys("live", 20'000, absl::Hours(24));
  const int64_t deadline_ms = PutKeys("due", 200, Milliseconds(1));
  std::vector<Expirer> expirers;
  for (const size_t stripe : AllStripesOf(store_.store())) {
    expirers.emplace_back(client_.accessor(), clock_, std::vector{stripe});
  }
  const auto run_cycles = [&](int cycles) {
    for (int i = 0; i < cycles; ++i) {
      clock_.Advance(Milliseconds(100));
      for (Expirer& expirer : expirers) expirer.RunSlice({ExpireMode::kSampled}, absl::Hours(1));
    }
    return ExpiredKeys(deadline_ms).size();
  };
  // 50 samples of 20 keys, of which one in a hundred is due.
  const size_t early = run_cycles(50);
  EXPECT_LT(early, 30);
  EXPECT_EQ(early + run_cycles(10'000), 200);
}

TEST_F(ExpiryTest, SampledModeRunsOneCycleATick) {
  client_.Expire(ExpireMode::kSampled);
  PutKeys("due", 10, Milliseconds(1));
  clock_.Advance(Milliseconds(99));
  EXPECT_EQ(client_.Expire(ExpireMode::kSampled), Milliseconds(1));
  EXPECT_EQ(client_.KeyCount(), 10);
  clock_.Advance(Milliseconds(1));
  client_.Expire(ExpireMode::kSampled);
  EXPECT_EQ(client_.KeyCount(), 0);
}

TEST_F(ExpiryTest, ModeOffLeavesDueKeysUntilTheyAreTouched) {
  const int64_t deadline_ms = PutKeys("key", 10, Milliseconds(1));
  clock_.Advance(absl::Hours(1));
  client_.Expire(ExpireMode::kOff);
  EXPECT_EQ(client_.KeyCount(), 10);
  EXPECT_FALSE(client_.Erase("key3"));
  EXPECT_THAT(ExpiredKeys(deadline_ms), ElementsAre("key3"));
}

TEST_F(ExpiryTest, StoreThatHidesOrServesDueKeysNeverRemovesOne) {
  PutKeys("key", 100, Milliseconds(1));
  for (const DuePolicy policy : {DuePolicy::kHide, DuePolicy::kServe}) {
    store_->SetMode(policy, /*takes_writes=*/false);
    clock_.Advance(absl::Hours(1));
    const bool serves = policy == DuePolicy::kServe;
    uint64_t cursor = 0;
    EXPECT_EQ(client_.Get("key0").has_value(), serves);
    EXPECT_EQ(client_.Scan(cursor, 1'000).size(), serves ? 100 : 0);
    client_.RandomKey();
    client_.Expire(ExpireMode::kExact);
    client_.Expire(ExpireMode::kSampled);
    EXPECT_EQ(client_.KeyCount(), 100);
    EXPECT_THAT(store_.TakeGroups(), IsEmpty());
  }
  EXPECT_EQ(counters().due_reads_hidden, 1);
  EXPECT_EQ(counters().due_reads_served, 1);
}

TEST_F(ExpiryTest, WriteToAHiddenKeyReplacesIt) {
  PutKeys("key", 1, Milliseconds(1));
  store_->SetMode(DuePolicy::kHide, /*takes_writes=*/false);
  clock_.Advance(Milliseconds(2));
  client_.Put("key0", "new");
  EXPECT_EQ(client_.Get("key0"), "new");
  EXPECT_EQ(client_.KeyCount(), 1);
}

}  // namespace
}  // namespace lapse
