// What maxmemory refuses, what it leaves alone, and what INFO says of it.

#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "node/commands/all_commands.h"
#include "tests/node/cache_fixture.h"
#include "tests/support/memory_link.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

using testing::Not;
using testing::StartsWith;

class SilentReply final : public Reply {
 public:
  void Status(std::string_view /*text*/) override {}
  void Error(std::string_view text) override { ADD_FAILURE() << text; }
  void Integer(int64_t /*number*/) override {}
  void Bulk(std::string_view /*bytes*/) override {}
  void Nil() override {}
  void Array(size_t /*items*/) override {}
  void Map(size_t /*pairs*/) override {}
};

class MemoryLimitTest : public CacheFixture {
 protected:
  std::string AskLine(const char* line) { return Ask(absl::StrSplit(line, ' ')); }

  // Returns how many keys it took.
  int FillUntilRefused(const std::string& band, size_t bytes) {
    int count = 0;
    while (Ask({"SET", Key(band, count), std::string(bytes, 'v')}) == "+OK") ++count;
    return count;
  }

  // Runs a command that makes a value of over 1 MB, in a cache that has no more.
  void ExpectRefusedWithNoLoss(const Words& command) {
    const Keyspace before = node_.Contents();
    EXPECT_EQ(Ask(command), kOom) << command[0];
    EXPECT_TRUE(SameKeyspace(node_.Contents(), before)) << command[0];
  }
};

TEST_F(MemoryLimitTest, WithNothingToEvictOnlyCommandsThatMayGrowAreRefused) {
  for (const char* policy : {"noeviction", "volatile-lru"}) {
    SCOPED_TRACE(policy);
    SetLimit(0);
    Set("maxmemory-policy", policy);
    Fill("k", 1'000);
    for (const char* line : {"MSET a 1 b 2 c 3 d 4", "HSET h a 1 b 2", "SADD s a b c d",
                             "RPUSH l a b c d e f", "ZADD z 1 a 2 b 3 c 4 d"}) {
      AskLine(line);
    }
    SetLimit(50'000);
    const Keyspace before = node_.Contents();
    for (const char* line : {"SET a 1",
                             "SET a 1 NX",
                             "SETNX a 1",
                             "SETEX a 9 1",
                             "MSET a 1",
                             "GETSET a 1",
                             "INCR a",
                             "INCRBYFLOAT a 1",
                             "APPEND a 1",
                             "SETRANGE a 0 1",
                             "COPY a x",
                             "HSET h a 1",
                             "HINCRBY h a 1",
                             "LPUSH l a",
                             "LSET l 0 a",
                             "LINSERT l AFTER a b",
                             "LMOVE l l LEFT LEFT",
                             "SADD s a",
                             "SINTERSTORE x s",
                             "ZADD z 1 a",
                             "ZINCRBY z 1 a",
                             "ZUNIONSTORE x 1 z",
                             "ZRANGESTORE x z 0 1"}) {
      EXPECT_EQ(AskLine(line), kOom) << line;
    }
    EXPECT_TRUE(SameKeyspace(node_.Contents(), before));
    for (const char* line : {"GET a",         "HGETALL h",  "SUNION s",
                             "ZRANGE z 0 -1", "DEL a",      "UNLINK b",
                             "GETDEL c",      "GETEX d",    "PERSIST d",
                             "RENAME d e",    "MOVE e 1",   "HDEL h a",
                             "LPOP l",        "LREM l 0 c", "LTRIM l 0 1",
                             "SMOVE s t a",   "SREM s b",   "SPOP s",
                             "ZREM z a",      "ZPOPMIN z",  "ZREMRANGEBYRANK z 0 0",
                             "EXPIRE z 1000", "FLUSHALL"}) {
      EXPECT_THAT(AskLine(line), Not(StartsWith("-"))) << line;
    }
    EXPECT_EQ(AskLine("SET a 1"), "+OK");
  }
}

TEST_F(MemoryLimitTest, StringLargerThanTheLimitIsRefusedAndEvictsNothing) {
  Set("maxmemory-policy", "allkeys-lru");
  SetLimit(1'000'000);
  Fill("k", 1'000);
  const std::string half(550'000, 'v');
  Ask({"SET", "half", half});
  ExpectRefusedWithNoLoss({"SET", "half", half + half});
  ExpectRefusedWithNoLoss({"SET", half + half, "v"});
  ExpectRefusedWithNoLoss({"MSET", "a", half, "b", half});
  ExpectRefusedWithNoLoss({"APPEND", "half", half});
  ExpectRefusedWithNoLoss({"SETRANGE", "half", "1000000", "v"});
  ExpectRefusedWithNoLoss({"SETRANGE", "missing", "500000000", "v"});
  EXPECT_EQ(Ask({"SET", "half", half}), "+OK");
  EXPECT_EQ(Info("evicted_keys"), 0);
}

TEST_F(MemoryLimitTest, CollectionLargerThanTheLimitIsRefusedAndEvictsNothing) {
  Set("maxmemory-policy", "allkeys-lru");
  SetLimit(1'000'000);
  Fill("k", 1'000);
  // The requests are smaller than the limit, and the values that they would make are not.
  ExpectRefusedWithNoLoss(WithMembers({"SADD", "new"}, 40'000));
  ExpectRefusedWithNoLoss(WithMembers({"HSET", "new"}, 28'000, true));
  ExpectRefusedWithNoLoss(WithMembers({"ZADD", "new"}, 20'000, true));
  ExpectRefusedWithNoLoss(WithMembers({"ZADD", "new", "NX"}, 20'000, true));

  ASSERT_EQ(Ask(WithMembers({"SADD", "set"}, 16'000)), ":16000");
  ExpectRefusedWithNoLoss({"ZUNIONSTORE", "new", "1", "set"});
  ExpectRefusedWithNoLoss({"ZINTERSTORE", "set", "1", "set"});
  const std::string half(550'000, 'v');
  ExpectRefusedWithNoLoss({"SADD", "set", half});
  Ask({"DEL", "set"});
  Ask({"RPUSH", "list", "first", half});
  ExpectRefusedWithNoLoss({"LPUSH", "list", half});
  ExpectRefusedWithNoLoss({"LSET", "list", "0", half});
  ExpectRefusedWithNoLoss({"LINSERT", "list", "AFTER", "first", half});
  EXPECT_EQ(Info("evicted_keys"), 0);
}

TEST_F(MemoryLimitTest, LargeMemberCanBeReplacedThoughTwoWouldNotFit) {
  SetLimit(1'000'000);
  const std::string half(550'000, 'v');
  Ask({"HSET", "k", "field", half});
  EXPECT_EQ(Ask({"HSET", "k", "field", half + "2"}), ":0");
  Ask({"DEL", "k"});
  Ask({"RPUSH", "k", half});
  EXPECT_EQ(Ask({"LSET", "k", "0", half + "2"}), "+OK");
}

TEST_F(MemoryLimitTest, LoweredLimitIsReachedInSlicesWhileWritesAreServed) {
  Set("maxmemory-policy", "allkeys-lru");
  Fill("old", 20'000);
  const int64_t limit = Info("used_memory") / 10;
  clock_.set_tick(absl::Microseconds(100));
  SetLimit(limit);
  int turns = 0;
  for (int64_t keys = 20'000; Info("used_memory") > limit; ++turns) {
    ASSERT_EQ(Ask({"SET", Key("new", turns), "v"}), "+OK");
    ASSERT_EQ(Ask({"GET", Key("new", turns)}), "v");
    const int64_t left = Number({"DBSIZE"});
    ASSERT_LT(keys - left, 1'000);
    keys = left;
  }
  EXPECT_GT(turns, 20);
  EXPECT_GT(Info("used_memory"), limit * 9 / 10);
}

TEST_F(MemoryLimitTest, WritesAloneCannotOutrunALoweredLimit) {
  Set("maxmemory-policy", "allkeys-lru");
  Fill("old", 20'000);
  clock_.set_tick(absl::Microseconds(100));
  SetLimit(200'000);
  const size_t at_first = node_->store().used_bytes();
  NodeClient client(node_.node());
  Session session;
  SilentReply reply;
  const std::string value(10'000, 'v');
  for (int i = 0; i < 100; ++i) {
    const std::string key = Key("new", i);
    const std::array<std::string_view, 3> command{"SET", key, value};
    client.gate().Run(session, AllCommands().Find("SET"), command, reply);
    ASSERT_LT(node_->store().used_bytes(), at_first + 50'000);
  }
  EXPECT_GT(node_->store().used_bytes(), at_first / 2);
}

TEST_F(MemoryLimitTest, ReplicaOutgrowsItsOwnLimitAndFollowsItsPrimarysEvictions) {
  MemoryNode replica(clock_, kReplica, {"--maxmemory", "10k", "--maxmemory-policy", "allkeys-lru"});
  MemoryLink link(node_, replica);
  Set("maxmemory-policy", "allkeys-lru");
  SetLimit(200'000);
  for (const char* band : {"synced", "streamed"}) {
    Fill(band, 3'000);
    ASSERT_OK(link.CatchUp());
    replica->Maintain();
    EXPECT_THAT(replica.Run({"SET", "k", "v"}), StartsWith("-READONLY"));
    EXPECT_GT(Info(replica, "used_memory"), 150'000);
    EXPECT_EQ(Info(replica, "evicted_keys"), 0);
    EXPECT_TRUE(SameKeyspace(replica.Contents(), node_.Contents()));
  }
}

TEST_F(MemoryLimitTest, NothingIsEvictedWhileTheLogCannotBeWritten) {
  Set("maxmemory-policy", "allkeys-lru");
  Fill("k", 1'000);
  node_.disk().FailWrites();
  Ask({"SET", "unwritten", "v"});
  node_->Maintain();
  SetLimit(50'000);
  EXPECT_THAT(Ask({"SET", "k", "v"}), StartsWith("-MISCONF"));
  EXPECT_EQ(Lost("k", 1'000), 0);
  node_.disk().Mend();
  ASSERT_OK(node_->log().Flush());
  node_->Maintain();
  EXPECT_EQ(Ask({"SET", "k", "v"}), "+OK");
  EXPECT_LE(Info("used_memory"), 50'000);
}

TEST_F(MemoryLimitTest, ReplayEvictsNothingUntilTheLogIsWhole) {
  Ask({"SET", "n", "500"});
  Fill("k", 2'000, {}, 1'000);
  Ask({"INCR", "n"});
  ASSERT_OK(node_.Restart(kPrimary, {"--maxmemory", "1m", "--maxmemory-policy", "allkeys-lru"}));
  EXPECT_EQ(Ask({"GET", "n"}), "501");
  EXPECT_LE(Info("used_memory"), 1'000'000);
}

TEST_F(MemoryLimitTest, RecordsThatWaitForStalledReplicasCauseNoEvictions) {
  std::vector<std::unique_ptr<MemoryNode>> replicas;
  std::vector<std::unique_ptr<MemoryLink>> links;
  for (int i = 0; i < 3; ++i) {
    replicas.push_back(std::make_unique<MemoryNode>(clock_, kReplica));
    links.push_back(std::make_unique<MemoryLink>(node_, *replicas.back()));
    ASSERT_OK(links.back()->CatchUp());
  }
  Set("maxmemory-policy", "allkeys-lru");
  Fill(std::string(500, 'a'), 2'000, {}, 1);
  LimitToWhatIsUsed();
  Fill(std::string(500, 'b'), 100, {}, 1);
  EXPECT_NEAR(Info("evicted_keys"), 100, 10);
}

TEST_F(MemoryLimitTest, GrowthOfATableCostsFewKeysAtATime) {
  Set("maxmemory-policy", "allkeys-lru");
  Fill("wide", 10'000, {}, 300);
  LimitToWhatIsUsed();
  // Small keys take the place of large ones, so the tables grow several times at the limit.
  size_t most_evicted = 0;
  for (int i = 0; i < 40'000; ++i) {
    const size_t before = node_->store().Keys(false);
    Ask({"SET", Key("k", i), "v"});
    clock_.Advance(absl::Milliseconds(1));
    most_evicted = std::max(most_evicted, before + 1 - node_->store().Keys(false));
  }
  EXPECT_GT(Number({"DBSIZE"}), 40'000);
  EXPECT_LT(most_evicted, 40);
}

TEST_F(MemoryLimitTest, EmptiedTablesGiveTheirMemoryToLargerValues) {
  SetLimit(2'000'000);
  const int count = FillUntilRefused("small", 1);
  for (int i = 0; i < count; ++i) Ask({"DEL", Key("small", i)});
  EXPECT_LT(Info("used_memory"), 10'000);
  EXPECT_GT(FillUntilRefused("large", 1'000), 1'800);
}

TEST_F(MemoryLimitTest, InfoCountsHitsMissesAndThePeakUntilResetStat) {
  for (const char* neither : {"SET a 1", "INCR a", "HSET h f v", "EXPIRE a 1000", "DEL x", "KEYS *",
                              "MEMORY USAGE a", "LPOP x"}) {
    AskLine(neither);
  }
  for (const char* line : {"MGET a x y", "EXISTS a x", "HGET h absent", "SCARD x", "TTL a"}) {
    AskLine(line);
  }
  EXPECT_EQ(Info("keyspace_hits"), 4);
  EXPECT_EQ(Info("keyspace_misses"), 4);

  Ask(WithMembers({"SADD", "set"}, 5'000));
  const int64_t peak = Info("used_memory");
  Set("maxmemory-policy", "allkeys-random");
  SetLimit(1);
  node_->store().reclaimer().Drain();
  EXPECT_EQ(Info("used_memory_peak"), peak);
  EXPECT_EQ(Info("evicted_keys"), 3);
  EXPECT_EQ(Info("lazyfreed_objects"), 1);
  EXPECT_THAT(Ask({"INFO", "memory"}), testing::HasSubstr("maxmemory_policy:allkeys-random\r\n"));

  AskLine("CONFIG RESETSTAT");
  for (const char* field :
       {"keyspace_hits", "keyspace_misses", "evicted_keys", "lazyfreed_objects"}) {
    EXPECT_EQ(Info(field), 0) << field;
  }
  EXPECT_EQ(Info("used_memory_peak"), Info("used_memory"));
}

TEST_F(MemoryLimitTest, MemoryUsageIsWhatRemovingTheKeyGivesBack) {
  Fill("so that no table empties", 200);
  for (const int count : {10, 5'000}) {
    for (const Words& command :
         {Words{"SET", "k", std::string(count * size_t{10}, 'v')},
          WithMembers({"SADD", "k"}, count), WithMembers({"RPUSH", "k"}, count),
          WithMembers({"HSET", "k"}, count, true), WithMembers({"ZADD", "k"}, count, true)}) {
      Ask(command);
      const int64_t usage = Number({"MEMORY", "USAGE", "k"});
      const int64_t used = Info("used_memory");
      Ask({"DEL", "k"});
      EXPECT_GT(usage, count * 10) << command[0];
      EXPECT_NEAR(used - Info("used_memory"), usage, 16) << command[0];
    }
  }
}

}  // namespace
}  // namespace lapse
