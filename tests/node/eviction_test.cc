// Which keys each policy evicts.

#include <algorithm>
#include <array>
#include <string>
#include <thread>
#include <vector>

#include "node/core/threads.h"
#include "tests/node/cache_fixture.h"
#include "tests/support/memory_link.h"
#include "tests/support/random_command.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

using testing::AllOf;
using testing::Ge;
using testing::Le;
using testing::StartsWith;

constexpr std::array kPolicies{"allkeys-lru",      "allkeys-lfu",  "allkeys-random",
                               "allkeys-adaptive", "volatile-lru", "volatile-lfu",
                               "volatile-random",  "volatile-ttl", "volatile-adaptive"};

#ifdef LAPSE_SANITIZED
constexpr int kManyKeys = 50'000;
#else
constexpr int kManyKeys = 1'000'000;
#endif

auto Between(int64_t least, int64_t most) { return AllOf(Ge(least), Le(most)); }

class EvictionTest : public CacheFixture {
 protected:
  const Words with_ttl_{"EX", "100000000"};

  // Lets time pass as it does for a running node.
  void Idle(absl::Duration time) {
    for (; time > absl::ZeroDuration(); time -= absl::Minutes(5)) {
      clock_.Advance(absl::Minutes(5));
      node_->Maintain();
    }
  }

  // The share of evictions, in percent, that fall on the half of the keys which was read first.
  int ThreeBands(const std::string& samples, const std::string& pool) {
    constexpr int kBand = 10'000;
    Set("maxmemory-policy", "allkeys-lru");
    Set("maxmemory-samples", samples);
    Set("maxmemory-pool", pool);
    Fill("a", kBand);
    Fill("b", kBand);
    // Against the order of writing, so that a policy which ignored reads would score nothing.
    Read("b", kBand);
    Read("a", kBand);
    LimitToWhatIsUsed();
    Fill("c", kBand);
    EXPECT_LE(Lost("c", kBand), kBand / 100);
    return static_cast<int>(int64_t{100} * Lost("b", kBand) / Info("evicted_keys"));
  }

  // How many of 500 keys in steady use are lost to a scan of many keys that are used once.
  int LostToAScan(const std::string& policy) {
    Ask({"FLUSHALL"});
    Set("maxmemory-policy", policy);
    SetLimit(300'000);
    for (int round = 0; round < 12; ++round) {
      for (int pass = 0; pass < 3; ++pass) Fill("hot", 500, with_ttl_);
      Fill("scan" + std::to_string(round), 3'000, with_ttl_);
    }
    return Lost("hot", 500);
  }
};

class PolicyTest : public EvictionTest, public testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override { Set("maxmemory-policy", GetParam()); }
  static bool IsVolatile() { return std::string(GetParam()).starts_with("volatile"); }
};

TEST_P(PolicyTest, KeepsTheLimitAndLogsEachEvictionAsADel) {
  Fill("lasting", 500);
  Fill("old", 1'500, with_ttl_);
  const int64_t limit = Info("used_memory");
  SetLimit(limit);
  Fill("new", 4'000, with_ttl_);
  EXPECT_THAT(Info("used_memory"), Between(limit - 5'000, limit));
  EXPECT_EQ(Lost("lasting", 500) == 0, IsVolatile());

  const int64_t evicted = 6'000 - Number({"DBSIZE"});
  EXPECT_THAT(evicted, Between(3'900, 4'200));
  EXPECT_EQ(Info("evicted_keys"), evicted);
  const std::string log = node_.DumpLog();
  int64_t logged = 0;
  for (size_t at = 0; (at = log.find(" reason=evicted", at + 1)) != std::string::npos;) ++logged;
  EXPECT_EQ(logged, evicted);

  const Keyspace before = node_.Contents();
  ASSERT_OK(node_.Restart());
  EXPECT_TRUE(SameKeyspace(node_.Contents(), before));
}

TEST_P(PolicyTest, TakesCollectionsAndKeysOfOtherDatabases) {
  const std::array<Words, 4> fills{WithMembers({"HSET", "k"}, 200, true),
                                   WithMembers({"SADD", "k"}, 20), WithMembers({"RPUSH", "k"}, 200),
                                   WithMembers({"ZADD", "k"}, 20, true)};
  for (size_t i = 0; i < fills.size(); ++i) {
    Ask({"SELECT", std::to_string(15 - 3 * i)});
    Ask(fills[i]);
    ASSERT_EQ(Ask({"EXPIRE", "k", "1000"}), ":1");
  }
  Ask({"SELECT", "0"});
  SetLimit(1);
  EXPECT_TRUE(node_.Contents().empty());
  EXPECT_EQ(Info("evicted_keys"), 4);
  EXPECT_EQ(Ask({"SET", "k", "v"}), kOom);
}

INSTANTIATE_TEST_SUITE_P(Each, PolicyTest, testing::ValuesIn(kPolicies));

TEST_F(EvictionTest, MarksOfOnePolicyAreSafeUnderEveryOther) {
  constexpr int64_t kLimit = 60'000;
  SetLimit(kLimit);
  int round = 0;
  for (const char* first : kPolicies) {
    for (const char* second : kPolicies) {
      for (const char* policy : {first, second}) {
        Set("maxmemory-policy", policy);
        Fill(std::to_string(++round), 100, with_ttl_);
        Read(std::to_string(round - 1), 100);
        Idle(absl::Minutes(15));
        ASSERT_LE(Info("used_memory"), kLimit) << first << " to " << second;
      }
    }
  }
  EXPECT_GT(Number({"DBSIZE"}), 150);
  Set("maxmemory-policy", "allkeys-lru");
  Fill("fresh", 2'000);
  EXPECT_EQ(Lost("fresh", 2'000), 2'000 - Number({"DBSIZE"}));
}

TEST_F(EvictionTest, VolatilePoliciesFindTenKeysAmongVeryMany) {
  ASSERT_OK(node_.Restart(kPrimary, {"--appendonly", "no"}));
  for (int first = 0; first < kManyKeys; first += 1'000) {
    Words command{"MSET"};
    for (int i = first; i < first + 1'000; ++i) command.insert(command.end(), {Key("k", i), ""});
    Ask(command);
  }
  for (const std::string policy : kPolicies) {
    if (!policy.starts_with("volatile")) continue;
    SCOPED_TRACE(policy);
    SetLimit(0);
    Set("maxmemory-policy", policy);
    Fill("brief", 10, with_ttl_);
    Ask({"PEXPIREAT", Key("brief", 0), std::to_string(INT64_MAX)});
    SetLimit(100'000);
    EXPECT_EQ(Lost("brief", 10), 10);
    EXPECT_EQ(Ask({"SET", "k", "v"}), kOom);
    EXPECT_EQ(Number({"DBSIZE"}), kManyKeys);
  }
}

TEST_F(EvictionTest, CandidateThatLosesItsDeadlineIsNoLongerEvicted) {
  Set("maxmemory-policy", "volatile-lru");
  Fill("old", 1'000, with_ttl_);
  LimitToWhatIsUsed();
  // The clock stands still, so that the deadline is all that changes.
  for (int i = 0; i < 1'000; ++i) Ask({"TOUCH", Key("old", i)});
  for (int i = 0; i < 20; ++i) Ask({"SET", Key("new", i), std::string(100, 'v')});
  for (int i = 0; i < 1'000; ++i) Ask({"PERSIST", Key("old", i)});
  const int lost = Lost("old", 1'000);
  ASSERT_GT(lost, 0);
  Ask({"SET", "large", std::string(20'000, 'v'), "EX", "1000"});
  EXPECT_EQ(Ask({"EXISTS", "large"}), ":0");
  EXPECT_EQ(Lost("old", 1'000), lost);
}

TEST_F(EvictionTest, VolatileTtlTakesTheNearestDeadlines) {
  Set("maxmemory-policy", "volatile-ttl");
  Fill("late", 2'000, {"EX", "9000"});
  Fill("soon", 2'000, {"EX", "1000"});
  LimitToWhatIsUsed();
  Fill("next", 1'000, {"EX", "5000"});
  EXPECT_GT(Lost("soon", 2'000), 950);
  EXPECT_LT(Lost("late", 2'000), 10);
}

TEST_F(EvictionTest, DueKeyThatIsChosenCountsAsExpired) {
  Set("maxmemory-policy", "allkeys-lru");
  Fill("due", 100, {"PX", "1000"});
  clock_.Advance(absl::Seconds(2));
  SetLimit(1);
  EXPECT_EQ(Info("expired_keys"), 100);
  EXPECT_EQ(Info("evicted_keys"), 0);
}

TEST_F(EvictionTest, DatabasesCompeteByAgeAndNotBySize) {
  Set("maxmemory-policy", "allkeys-lru");
  Fill("old", 6'000);
  Ask({"SELECT", "3"});
  Fill("few", 100);
  Ask({"SELECT", "9"});
  LimitToWhatIsUsed();
  Fill("new", 2'000);
  EXPECT_EQ(Lost("new", 2'000), 0);
  Ask({"SELECT", "3"});
  EXPECT_EQ(Lost("few", 100), 0);
}

TEST_F(EvictionTest, RandomPolicyTakesFromEachDatabaseInProportion) {
  Set("maxmemory-policy", "allkeys-random");
  Fill("k", 9'000);
  Ask({"SELECT", "5"});
  Fill("k", 1'000);
  SetLimit(Info("used_memory") / 2);
  EXPECT_THAT(Lost("k", 1'000), Between(440, 620));
}

TEST_F(EvictionTest, ThreeBandsWithFiveSamplesAndNoPool) {
  EXPECT_THAT(ThreeBands("5", "0"), Between(73, 80));
}

TEST_F(EvictionTest, ThreeBandsWithFiveSamples) { EXPECT_GE(ThreeBands("5", "16"), 82); }

TEST_F(EvictionTest, ThreeBandsWithTenSamples) { EXPECT_GE(ThreeBands("10", "16"), 90); }

// A mark's milliseconds wrap after 139.8 minutes.
TEST_F(EvictionTest, IdleKeysStayOldWhenTheClockWraps) {
  Set("maxmemory-policy", "allkeys-lru");
  Fill("a", 1'000);
  Idle(absl::Minutes(100));
  Fill("b", 1'000);
  Idle(absl::Minutes(45));
  LimitToWhatIsUsed();
  Fill("c", 300);
  EXPECT_GT(Lost("a", 1'000), 290);
  EXPECT_LT(Lost("b", 1'000), 10);
}

TEST_F(EvictionTest, IdleTimeIsRightForDays) {
  Idle(absl::Minutes(135));
  Ask({"SET", "k", "v"});
  for (int64_t minutes = 5; minutes < int64_t{3} * 24 * 60; minutes += 5) {
    Idle(absl::Minutes(5));
    ASSERT_THAT(Number({"OBJECT", "IDLETIME", "k"}), Between(minutes * 60, minutes * 60 + 8));
  }
}

TEST_F(EvictionTest, OnlyARealUseResetsTheIdleTime) {
  Ask({"SET", "k", "1"});
  clock_.Advance(absl::Seconds(7));
  for (const Words& look : std::vector<Words>{
           {"EXISTS", "k"}, {"TYPE", "k"}, {"TTL", "k"}, {"MEMORY", "USAGE", "k"}, {"SCAN", "0"}}) {
    Ask(look);
    EXPECT_EQ(Ask({"OBJECT", "IDLETIME", "k"}), ":7") << look[0];
  }
  for (const Words& use : std::vector<Words>{{"GET", "k"},
                                             {"TOUCH", "k"},
                                             {"INCR", "k"},
                                             {"SET", "k", "v", "NX"},
                                             {"EXPIRE", "k", "1000"}}) {
    clock_.Advance(absl::Seconds(7));
    Ask(use);
    EXPECT_EQ(Ask({"OBJECT", "IDLETIME", "k"}), ":0") << use[0];
  }
}

TEST_F(EvictionTest, LfuCounterGrowsSlowlyAndDecaysByTheMinute) {
  Set("maxmemory-policy", "allkeys-lfu");
  const auto frequency_after = [&](int reads) {
    for (int i = 0; i < reads; ++i) Ask({"GET", "k"});
    return Number({"OBJECT", "FREQ", "k"});
  };
  Ask({"SET", "k", "v"});
  EXPECT_EQ(frequency_after(0), 5);
  EXPECT_EQ(frequency_after(1), 6);
  EXPECT_THAT(frequency_after(100), Between(8, 13));
  EXPECT_THAT(frequency_after(900), Between(14, 25));
  Set("lfu-log-factor", "0");
  EXPECT_EQ(frequency_after(300), 255);
  Idle(absl::Minutes(10));
  EXPECT_EQ(frequency_after(0), 245);
  Set("lfu-decay-time", "5");
  EXPECT_EQ(frequency_after(0), 253);
  Set("lfu-decay-time", "0");
  EXPECT_EQ(frequency_after(0), 255);
  Set("lfu-decay-time", "1");
  Idle(absl::Hours(5));
  EXPECT_EQ(frequency_after(0), 0);
}

TEST_F(EvictionTest, KeyKeepsItsCounterWhenItIsRewrittenAtAnotherSize) {
  Set("maxmemory-policy", "allkeys-lfu");
  Set("lfu-log-factor", "0");
  Ask({"SET", "a", "v"});
  Ask({"SET", "a", std::string(20'000, 'v'), "EX", "1000"});
  Ask({"PERSIST", "a"});
  EXPECT_EQ(Ask({"OBJECT", "FREQ", "a"}), ":7");
  Set("maxmemory-policy", "allkeys-adaptive");
  EXPECT_THAT(Ask({"OBJECT", "IDLETIME", "a"}), StartsWith("-ERR An adaptive maxmemory policy"));
}

TEST_F(EvictionTest, ScanFlushesLruButNotLfuOrAdaptive) {
  EXPECT_GT(LostToAScan("allkeys-lru"), 450);
  for (const char* policy : {"allkeys-lfu", "allkeys-adaptive", "volatile-adaptive"}) {
    EXPECT_LT(LostToAScan(policy), 50) << policy;
  }
}

TEST_F(EvictionTest, GhostsCountAsMemoryAndGoWithTheirPolicy) {
  Set("maxmemory-policy", "allkeys-adaptive");
  SetLimit(300'000);
  Fill("k", 4'000);
  const int64_t ghost_bytes = Info("mem_eviction_ghosts");
  const int64_t used_bytes = Info("used_memory");
  EXPECT_THAT(ghost_bytes / Number({"DBSIZE"}), Between(3, 5));
  Set("maxmemory-policy", "allkeys-lru");
  node_->Maintain();
  EXPECT_EQ(Info("used_memory"), used_bytes - ghost_bytes);
}

TEST_F(EvictionTest, ThreadsEvictTogetherWhileThePolicyAndTheLimitChange) {
  MemoryNode replica(clock_, kReplica);
  MemoryLink link(node_, replica);
  ASSERT_OK(link.CatchUp());
  std::atomic<int> writing = 3;
  const auto write = [&](uint64_t seed) {
    NodeClient client(node_.node());
    Random random(seed);
    for (size_t i = 0; i < 2'000; ++i) {
      client.Run(RandomCommand(random));
      if (i % 100 != 0) continue;
      client.Run({"CONFIG", "SET", "maxmemory-policy", kPolicies.at(random.Below(kPolicies.size())),
                  "maxmemory", std::to_string(100'000 + random.Below(300'000))});
    }
    --writing;
  };
  {
    const std::array threads{
        std::jthread(write, 1), std::jthread(write, 2), std::jthread(write, 3),
        StartThread("free", [&](const auto& stop) { node_->store().reclaimer().Run(stop); })};
    while (writing > 0) {
      clock_.Advance(absl::Milliseconds(1));
      node_->Maintain();
      node_.ExpireDueKeys();
      ASSERT_OK(link.CatchUp());
      std::this_thread::yield();
    }
  }
  EXPECT_GT(Info("evicted_keys"), 100);
  Set("maxmemory-policy", "allkeys-lru");
  EXPECT_LE(Info("used_memory"), Info("maxmemory"));
  ASSERT_OK(link.CatchUp());
  EXPECT_TRUE(SameKeyspace(replica.Contents(), node_.Contents()));
  Ask({"FLUSHALL"});
  EXPECT_EQ(Info("used_memory"), 0);
}

}  // namespace
}  // namespace lapse
