// Files and primaries that hold more than a node has room for.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "node/metrics/reports.h"
#include "tests/support/manual_clock.h"
#include "tests/support/memory_link.h"
#include "tests/support/memory_node.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

using testing::HasSubstr;

constexpr size_t kMib = size_t{1} << 20;

// It has room for 4 MiB of data.
Words SmallMachine(const char* policy = "noeviction") {
  return {"--machine-memory", "16mb", "--maxmemory-policy", policy};
}

Words SmallLimit(const char* policy) {
  return {"--maxmemory", "1mb", "--maxmemory-policy", policy};
}

// Every kind of record, on keys that are written again and again. A key's letter is its type.
Words AnyBulkyWrite(Random& random) {
  const auto below = [&](uint64_t bound) { return std::to_string(random.Below(bound)); };
  const size_t kind = random.Below(4);
  const std::string key = "klhs"[kind] + below(40);
  const std::string other = "klhs"[kind] + below(40);
  const std::string value =
      below(1'000) + std::string(std::array{0, 200, 9'000, 150'000}.at(random.Below(4)), '.');
  if (random.Below(900) == 0) return {"FLUSHDB"};
  if (random.Below(2) == 0) {
    return std::vector<Words>{{random.Below(2) == 0 ? "SET" : "APPEND", key, value},
                              {"RPUSH", key, value},
                              {"HSET", key, below(5), value},
                              {"SADD", key, value}}[kind];
  }
  const std::vector<Words> writes{std::vector<Words>{{"SETRANGE", key, below(99), "patch"},
                                                     {"LMOVE", key, other, "LEFT", "RIGHT"},
                                                     {"HDEL", key, below(5)},
                                                     {"SPOP", key}}[kind],
                                  {"RENAME", key, other},
                                  {"COPY", key, other, "DB", below(2), "REPLACE"},
                                  {"MOVE", key, below(2)},
                                  {"SWAPDB", "0", below(2)},
                                  {"SELECT", below(2)},
                                  {"EXPIRE", key, "1000"},
                                  {"EXPIRE", key, "2000"},
                                  {"PERSIST", key},
                                  {"DEL", key}};
  return writes[random.Below(writes.size())];
}

testing::AssertionResult IsPartOf(const Keyspace& part, const Keyspace& whole) {
  Keyspace kept = whole;
  std::erase_if(kept, [&](const auto& entry) { return !part.contains(entry.first); });
  return SameKeyspace(part, kept);
}

class LoadingLimitTest : public testing::Test {
 protected:
  void Fill(size_t mib, const std::string& prefix = "key", const Words& options = {}) {
    for (size_t i = 0; i < 32 * mib; ++i) {
      Words command{"SET", absl::StrCat(prefix, i), std::string(32'000, 'v')};
      command.insert(command.end(), options.begin(), options.end());
      ASSERT_EQ(primary_.Run(command), "+OK");
    }
  }

  ManualClock clock_;
  MemoryNode primary_{clock_, kPrimary};
};

TEST_F(LoadingLimitTest, DroppedKeysNeverComeBackAndReplicasLoseThemToo) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    MemoryNode primary(clock_, kPrimary, {}, seed);
    MemoryNode replica(clock_, kReplica, {}, seed);
    MemoryLink link(primary, replica);
    ASSERT_OK(link.CatchUp());
    for (int i = 0; i < 900; ++i) {
      primary.Run(AnyBulkyWrite(random));
      if (i == 600 && seed >= 2) primary.Run({"BGREWRITEAOF"});
      if (i % 3 == 0) primary->compactor().RunSlice();
    }
    ASSERT_OK(link.CatchUp());
    link.Cut();
    const Keyspace before = primary.Contents();

    const Words flags = (seed % 2 == 0 ? SmallLimit("allkeys-lru") : SmallMachine("allkeys-lfu"));
    ASSERT_OK(primary.Restart(kPrimary, flags));
    const Keyspace after = primary.Contents();
    EXPECT_LT(after.size(), before.size());
    EXPECT_GT(after.size(), 0);
    EXPECT_TRUE(IsPartOf(after, before));
    ASSERT_OK(link.CatchUp());
    EXPECT_EQ(link.full_syncs(), 1);
    EXPECT_TRUE(SameKeyspace(replica.Contents(), after));
    link.Cut();

    ASSERT_OK(primary.Restart(kPrimary, {}));
    EXPECT_TRUE(SameKeyspace(primary.Contents(), after));
    ASSERT_OK(primary.Restart(kPrimary, flags));
    EXPECT_TRUE(IsPartOf(primary.Contents(), after));
    ASSERT_OK(link.CatchUp());
    EXPECT_TRUE(SameKeyspace(replica.Contents(), primary.Contents()));
  }
}

TEST_F(LoadingLimitTest, APrimaryStaysNearItsLimitThoughTheMachineHasRoom) {
  Fill(8);
  ASSERT_OK(primary_.Restart(kPrimary, SmallLimit("allkeys-random")));
  EXPECT_LT(primary_->store().peak_bytes(), 3.1 * kMib);
  EXPECT_GE(primary_->store().used_bytes(), 0.9 * kMib);
}

TEST_F(LoadingLimitTest, ARestartUnderTheSameLimitDropsNothing) {
  ASSERT_OK(
      primary_.Restart(kPrimary, {"--maxmemory", "6mb", "--maxmemory-policy", "allkeys-lru"}));
  Fill(7);
  ASSERT_EQ(primary_.Run({"SET", "large", std::string(3 * kMib, 'v')}), "+OK");
  Fill(1, "later");
  const Keyspace before = primary_.Contents();
  ASSERT_OK(primary_.Restart());
  EXPECT_TRUE(SameKeyspace(primary_.Contents(), before));
}

TEST_F(LoadingLimitTest, MoreCollectionsThanItCanRememberDoNotComeBackPartial) {
  for (const std::string field : {"first", "second"}) {
    for (int i = 0; i < 6'000; ++i) {
      primary_.RunWithoutFlush({"HSET", absl::StrCat(i), field, std::string(1'000, 'v')});
      if (i % 100 == 99) primary_.Run({"PING"});
    }
  }
  const Keyspace before = primary_.Contents();
  ASSERT_OK(primary_.Restart(kPrimary, SmallLimit("allkeys-lru")));
  const Keyspace after = primary_.Contents();
  EXPECT_GT(after.size(), 100);
  EXPECT_TRUE(IsPartOf(after, before));
  ASSERT_OK(primary_.Restart(kPrimary, {}));
  EXPECT_TRUE(SameKeyspace(primary_.Contents(), after));
}

TEST_F(LoadingLimitTest, AVolatilePolicyDropsOnlyKeysThatEndWithADeadline) {
  Fill(1, "lasting");
  Fill(1, "reprieved", {"EX", "1000"});
  for (int i = 0; i < 32; ++i) {
    primary_.Run({"RPUSH", absl::StrCat("remade", i), "old"});
    primary_.Run({"EXPIRE", absl::StrCat("remade", i), "1000"});
  }
  Fill(8, "brief", {"EX", "1000"});
  for (int i = 0; i < 32; ++i) {
    const std::string name = absl::StrCat(i % 2 == 0 ? "reprieved" : "renamed", i);
    primary_.Run({"RENAME", absl::StrCat("reprieved", i), name});
    ASSERT_EQ(primary_.Run({"PERSIST", name}), ":1");
    primary_.Run({"DEL", absl::StrCat("remade", i)});
    primary_.Run({"RPUSH", absl::StrCat("remade", i), "new"});
  }
  Keyspace lasting = primary_.Contents();
  std::erase_if(lasting, [](const auto& entry) { return entry.second.deadline_ms != kNoDeadline; });
  ASSERT_OK(primary_.Restart(kPrimary, SmallMachine("volatile-lru")));
  EXPECT_TRUE(IsPartOf(lasting, primary_.Contents()));
  EXPECT_LE(primary_->store().peak_bytes(), 4 * kMib);
}

TEST_F(LoadingLimitTest, WithNothingToDropItStopsAndSaysWhatItNeeds) {
  Fill(6);
  const Keyspace before = primary_.Contents();
  for (const char* policy : {"noeviction", "volatile-lru"}) {
    const auto files = primary_.disk().image();
    const absl::Status started = primary_.Restart(kPrimary, SmallMachine(policy));
    EXPECT_THAT(started.message(), HasSubstr("does not fit in memory"));
    EXPECT_THAT(started.message(), HasSubstr("Give it about 5"));
    EXPECT_TRUE(primary_.disk().image() == files);
    // Being over maxmemory is no reason to stop.
    ASSERT_OK(primary_.Restart(kPrimary, SmallLimit(policy)));
    EXPECT_TRUE(SameKeyspace(primary_.Contents(), before));
  }
}

class SmallReplicaTest : public LoadingLimitTest {
 protected:
  void ExpectToStayShort() {
    const int full_syncs = link_.full_syncs();
    for (int attempt = 0; attempt < 3; ++attempt) {
      link_.Cut();
      EXPECT_THAT(link_.CatchUp().message(), HasSubstr("too little memory"));
    }
    EXPECT_EQ(link_.full_syncs(), full_syncs);
    EXPECT_THAT(CheckReady(replica_.node()).message(), HasSubstr("too little memory"));
    EXPECT_LE(replica_->store().peak_bytes(), 4 * kMib);
  }

  void ExpectToRecoverWithLessData() {
    primary_.Run({"FLUSHALL"});
    Fill(1, "few");
    ASSERT_OK(link_.CatchUp());
    EXPECT_TRUE(SameKeyspace(replica_.Contents(), primary_.Contents()));
    EXPECT_OK(CheckReady(replica_.node()));
  }

  MemoryNode replica_{clock_, kReplica, SmallMachine()};
  MemoryLink link_{primary_, replica_};
};

TEST_F(SmallReplicaTest, IsRefusedAFullSyncThatWouldNotFit) {
  Fill(6);
  ExpectToStayShort();
  ExpectToRecoverWithLessData();
}

TEST_F(SmallReplicaTest, KeepsWhatItHasWhenThePrimaryOutgrowsIt) {
  ASSERT_OK(link_.CatchUp());
  Fill(6);
  EXPECT_THAT(link_.CatchUp().message(), HasSubstr("too little memory"));
  ExpectToStayShort();
  EXPECT_GT(replica_.Contents().size(), 100);
  EXPECT_TRUE(IsPartOf(replica_.Contents(), primary_.Contents()));

  // Its own log now holds more than it can load.
  ASSERT_OK(replica_.Restart());
  ExpectToStayShort();
  ExpectToRecoverWithLessData();
  link_.Cut();
  ASSERT_OK(replica_.Restart());
  EXPECT_TRUE(SameKeyspace(replica_.Contents(), primary_.Contents()));
}

TEST_F(SmallReplicaTest, GoesBackToItsFilesWhenThePrimaryOutgrowsItInAFullSync) {
  ASSERT_OK(link_.Connect());
  Fill(6);
  EXPECT_THAT(link_.CatchUp().message(), HasSubstr("too little memory"));
  ASSERT_OK(replica_->roles().DropUnfinishedSync());
  ExpectToStayShort();
  ExpectToRecoverWithLessData();
}

TEST_F(SmallReplicaTest, DoesNotSyncForEverForWritesThatItCannotApply) {
  Fill(2);
  for (int round = 0; round < 10; ++round) {
    link_.Cut();
    link_.CatchUp().IgnoreError();
    Fill(3, "passing");
    for (int i = 0; i < 96; ++i) primary_.Run({"DEL", absl::StrCat("passing", i)});
    if (link_.connected()) link_.CatchUp().IgnoreError();
  }
  EXPECT_LE(link_.full_syncs(), 5);
}

TEST_F(SmallReplicaTest, ThatDroppedKeysServesNothingUntilItIsPromoted) {
  ASSERT_OK(replica_.Restart(kReplica, SmallLimit("allkeys-lru")));
  Fill(6);
  ASSERT_OK(link_.CatchUp());
  link_.Cut();
  ASSERT_OK(replica_.Restart());
  EXPECT_TRUE(SameKeyspace(replica_.Contents(), primary_.Contents())) << "its limit bound it";

  ASSERT_OK(replica_.Restart(kReplica, SmallMachine("allkeys-lru")));
  EXPECT_THAT(replica_.Run({"GET", "key1"}), HasSubstr("LOADING"));
  ASSERT_OK(replica_->roles().Change(std::nullopt));
  ASSERT_EQ(replica_.Run({"SET", "new", "value"}), "+OK");
  const Keyspace promoted = replica_.Contents();
  EXPECT_GT(promoted.size(), 30);
  ASSERT_OK(replica_.Restart(kReplica, {}));
  EXPECT_TRUE(SameKeyspace(replica_.Contents(), promoted));
}

}  // namespace
}  // namespace lapse
