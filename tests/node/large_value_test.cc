// Collections and long strings: how they are logged, shared, synced and freed.

#include <array>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "node/core/threads.h"
#include "tests/node/cache_fixture.h"
#include "tests/support/memory_link.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

class LargeValueTest : public CacheFixture {
 protected:
  // Each gives the key a value of its own type, which is slow to free and fills several frames.
  static std::vector<Words> Makers(const std::string& key) {
    Words list{"RPUSH", key};
    for (int i = 0; i < 9'000; ++i) list.push_back(Key(std::string(60, 'm'), i));
    return {{"SET", key, std::string(1'200'000, 'v')},
            WithMembers({"HSET", key}, 15'000, true),
            WithMembers({"SADD", key}, 15'000),
            list,
            WithMembers({"ZADD", key}, 15'000, true)};
  }

  // In the order of Makers(). None gives the same value if it is applied twice or not at all.
  static std::vector<Words> Changes(const std::string& key) {
    return {{"APPEND", key, "more"},
            {"HINCRBY", key, "count", "1"},
            {"SPOP", key},
            {"LMOVE", key, key, "LEFT", "RIGHT"},
            {"ZINCRBY", key, "1000", Key("m", 0)}};
  }

  void ExpectReplicaEqual() {
    ASSERT_OK(link_.CatchUp());
    EXPECT_TRUE(SameKeyspace(replica_.Contents(), node_.Contents()));
  }

  // On both nodes, that one value waits to be freed and no longer counts as used.
  void ExpectOneLeftToTheReclaimer() {
    ExpectReplicaEqual();
    for (MemoryNode* node : {&node_, &replica_}) {
      EXPECT_EQ(Info(*node, "lazyfree_pending_objects"), 1);
      EXPECT_GT(Info(*node, "lazyfree_pending_bytes"), 100'000);
      EXPECT_LT(Info(*node, "used_memory"), 10'000);
      (*node)->store().reclaimer().Drain();
      EXPECT_EQ(Info(*node, "lazyfree_pending_objects"), 0);
      EXPECT_EQ(Info(*node, "lazyfree_pending_bytes"), 0);
    }
  }

  MemoryNode replica_{clock_, kReplica};
  MemoryLink link_{node_, replica_};
};

TEST_F(LargeValueTest, EveryWayOfRemovingOneLeavesItToTheReclaimerOnBothNodes) {
  const std::vector<std::vector<Words>> routes = {
      {{"DEL", "k"}},
      {{"UNLINK", "k"}},
      {{"SET", "k", "v"}},
      {{"MSET", "k", "v"}},
      {{"EXPIRE", "k", "0"}},
      {{"PEXPIRE", "k", "1"}, {"EXISTS", "k"}},
      {{"PEXPIRE", "k", "1"}, {"PING"}},
      {{"SET", "small", "v"}, {"RENAME", "small", "k"}},
      {{"SET", "small", "v"}, {"COPY", "small", "k", "REPLACE"}, {"DEL", "small"}},
      {{"SADD", "small", "v"}, {"SUNIONSTORE", "k", "small"}, {"DEL", "small"}},
      {{"ZINTERSTORE", "k", "1", "missing"}},
      {{"FLUSHDB", "ASYNC"}},
      {{"FLUSHALL"}},
      {{"CONFIG", "SET", "maxmemory", "1"}, {"CONFIG", "SET", "maxmemory", "0"}},
  };
  Set("maxmemory-policy", "allkeys-lru");
  ASSERT_OK(link_.CatchUp());
  const std::vector<Words> makers = Makers("k");
  for (size_t i = 0; i < routes.size(); ++i) {
    const Words& make = makers[i % makers.size()];
    SCOPED_TRACE(make[0] + " and " + testing::PrintToString(routes[i]));
    Ask(make);
    for (const Words& command : routes[i]) {
      Ask(command);
      clock_.Advance(absl::Milliseconds(2));
    }
    node_.ExpireDueKeys();
    ExpectOneLeftToTheReclaimer();
    Ask({"DEL", "k"});
  }
}

TEST_F(LargeValueTest, TakingEveryMemberLeavesTheWholeValueToTheReclaimer) {
  ASSERT_OK(link_.CatchUp());
  const std::vector<Words> makers = Makers("k");
  const std::multimap<size_t, Words> removals = {{0, {"GETDEL", "k"}},
                                                 {2, {"SPOP", "k", "99999"}},
                                                 {3, {"LTRIM", "k", "1", "0"}},
                                                 {3, {"RPOP", "k", "99999"}},
                                                 {4, {"ZREMRANGEBYSCORE", "k", "-inf", "inf"}},
                                                 {4, {"ZPOPMIN", "k", "99999"}}};
  for (const auto& [type, removal] : removals) {
    SCOPED_TRACE(removal[0]);
    Ask(makers[type]);
    Ask(removal);
    ExpectOneLeftToTheReclaimer();
  }
}

TEST_F(LargeValueTest, SmallValuesAreFreedAtOnce) {
  Ask(WithMembers({"HSET", "packed"}, 100, true));
  Ask(WithMembers({"RPUSH", "blocks"}, 1'000));
  Ask({"SET", "string", std::string(100'000, 'v')});
  EXPECT_EQ(Ask({"UNLINK", "packed", "blocks", "string"}), ":3");
  EXPECT_EQ(Info("lazyfree_pending_objects"), 0);
}

TEST_F(LargeValueTest, CopiesShareAValueUntilEitherChanges) {
  ASSERT_OK(link_.CatchUp());
  const std::vector<Words> makers = Makers("a");
  for (size_t type = 0; type < makers.size(); ++type) {
    SCOPED_TRACE(makers[type][0]);
    Ask(makers[type]);
    const StoredValue original = node_.Contents().at({0, "a"});
    const int64_t used = Info("used_memory");
    for (const char* copy : {"b", "b", "c", "d"}) Ask({"COPY", "a", copy, "REPLACE"});
    EXPECT_NEAR(Info("used_memory"), 4 * used, 10'000) << "each copy counts in full";
    Ask({"RENAME", "d", "c"});
    EXPECT_EQ(Info("lazyfree_pending_objects"), 0);
    Ask(Changes("a")[type]);
    Ask(Changes("b")[type]);
    const Keyspace after = node_.Contents();
    EXPECT_FALSE(after.at({0, "a"}) == original);
    EXPECT_FALSE(after.at({0, "b"}) == original);
    EXPECT_TRUE(after.at({0, "c"}) == original);
    ExpectReplicaEqual();
    Ask({"DEL", "a", "b", "c"});
    EXPECT_EQ(Info("lazyfree_pending_objects"), 3);
    EXPECT_LT(Info("used_memory"), 10'000);
    node_->store().reclaimer().Drain();
  }
}

TEST_F(LargeValueTest, SyncSendsEachAsItWasThoughItChangesBetweenPieces) {
  const size_t types = Changes("").size();
  const auto key = [](size_t type) { return "key" + std::to_string(type); };
  for (size_t type = 0; type < types; ++type) {
    Ask(Makers(key(type))[type]);
    Ask({"EXPIRE", key(type), "1000"});
  }
  ASSERT_OK(link_.Connect());
  int turns = 0;
  do {
    for (size_t type = 0; type < types; ++type) Ask(Changes(key(type))[type]);
    ASSERT_OK(link_.Send());
    ASSERT_OK(link_.Deliver());
    replica_.Apply();
    ASSERT_LT(++turns, 1'000);
  } while (replica_->loading());
  EXPECT_GT(turns, 5);
  ExpectReplicaEqual();
  EXPECT_EQ(link_.full_syncs(), 1);
  ASSERT_OK(replica_->log().Flush());
  link_.Cut();
  ASSERT_OK(replica_.Restart());
  replica_.Apply();
  EXPECT_TRUE(SameKeyspace(replica_.Contents(), node_.Contents()));
}

TEST_F(LargeValueTest, ThreadsChangeAndFlushCopiesOfOneValueWhileAnotherFrees) {
  ASSERT_OK(node_.Restart(kPrimary, {"--appendonly", "no"}));
  Ask(WithMembers({"SADD", "source"}, 200));
  const auto work = [&](const std::string& database) {
    NodeClient client(node_.node());
    for (int i = 0; i < 300; ++i) {
      client.Run({"SELECT", "0"});
      client.Run({"COPY", "source", "copy" + database, "DB", database, "REPLACE"});
      client.Run({"SMOVE", "source", "source", Key("m", 1)});
      client.Run({"SADD", "source", Key("m", 0)});
      client.Run({"SELECT", database});
      if (i % 2 == 0) client.Run({"SPOP", "copy" + database});
      EXPECT_EQ(client.Run({"SCARD", "copy" + database}), i % 2 == 0 ? ":199" : ":200");
      if (i % 3 == 0) client.Run({"FLUSHDB", "ASYNC"});
    }
  };
  {
    const std::array threads{
        StartThread("free", [&](const auto& stop) { node_->store().reclaimer().Run(stop); }),
        std::jthread(work, "1"), std::jthread(work, "2")};
  }
  EXPECT_EQ(Ask({"SCARD", "source"}), ":200");
  Ask({"FLUSHALL"});
  EXPECT_EQ(Info("used_memory"), 0);
}

// The sanitizers are its main check.
TEST_F(LargeValueTest, SlowLogSharesNothingWithValuesThatAnotherThreadFrees) {
  ASSERT_OK(node_.Restart(kPrimary, {"--appendonly", "no", "--slowlog-log-slower-than", "0",
                                     "--slowlog-max-len", "10000"}));
  const auto work = [&](bool resets) {
    NodeClient client(node_.node());
    for (int round = 0; round < 10; ++round) {
      for (int i = 0; i < 100; ++i) {
        client.Run({"SET", Key("k", i), std::string(i % 10 == 0 ? 100'000 : 50, 'v')});
      }
      client.Run({"FLUSHALL", "ASYNC"});
      client.Run({"SLOWLOG", resets ? "RESET" : "GET"});
    }
  };
  {
    const std::array threads{
        StartThread("free", [&](const auto& stop) { node_->store().reclaimer().Run(stop); }),
        std::jthread(work, true), std::jthread(work, false)};
  }
  Ask({"SET", "last", std::string(100'000, 'w')});
  Ask({"FLUSHALL", "ASYNC"});
  node_->store().reclaimer().Drain();
  EXPECT_THAT(Ask({"SLOWLOG", "GET", "2"}), HasSubstr("last " + std::string(100, 'w')));
  EXPECT_EQ(Info("used_memory"), 0);
  EXPECT_EQ(Info("lazyfree_pending_bytes"), 0);
  EXPECT_GT(Info("lazyfreed_objects"), 0);
}

TEST_F(LargeValueTest, SpopLogsTheMemberThatItTook) {
  for (const int count : {3, 500}) {
    Ask(WithMembers({"SADD", "k"}, count));
    const std::string taken = Ask({"SPOP", "k"});
    EXPECT_THAT(node_.DumpLog(), EndsWith(R"(REMOVE db=0 "k" type=set ")" + taken + "\"\n"));
    Ask({"SPOP", "k", "1000"});
    EXPECT_THAT(node_.DumpLog(), EndsWith("DEL db=0 \"k\" reason=client\n"));
  }
}

TEST_F(LargeValueTest, RandomCommandsReachEveryMember) {
  for (const int count : {10, 300}) {
    Ask(WithMembers({"SADD", "k"}, count));
    const std::string drawn = Ask({"SRANDMEMBER", "k", "-10000"});
    std::string sampled;
    for (int i = 0; i < 2'000; ++i) sampled += Ask({"SRANDMEMBER", "k", "5"});
    for (int i = 0; i < count; ++i) {
      ASSERT_THAT(drawn, HasSubstr(Key("m", i)));
      ASSERT_THAT(sampled, HasSubstr(Key("m", i)));
    }
  }
  EXPECT_EQ(Ask({"SRANDMEMBER", "k", "-9223372036854775807"}), "-ERR value is out of range");
}

TEST_F(LargeValueTest, CommandThatChangesNothingLogsNothing) {
  for (const int count : {3, 500}) {
    Ask({"FLUSHALL"});
    Ask(WithMembers({"HSET", "h"}, count, true));
    Ask(WithMembers({"SADD", "s"}, count));
    Ask(WithMembers({"RPUSH", "l"}, count));
    Ask(WithMembers({"ZADD", "z"}, count, true));
    const std::string known = Key("m", 0);
    const uint64_t sequence = node_->applied_sequence();
    for (const Words& command : std::vector<Words>{{"HSET", "h", "0", known},
                                                   {"HDEL", "h", "x"},
                                                   {"SADD", "s", known},
                                                   {"SREM", "s", "x"},
                                                   {"SPOP", "s", "0"},
                                                   {"LPOP", "l", "0"},
                                                   {"LREM", "l", "0", "x"},
                                                   {"LTRIM", "l", "0", "-1"},
                                                   {"ZADD", "z", "0", known},
                                                   {"ZPOPMIN", "z", "0"},
                                                   {"ZADD", "z", "1", "a", "nan", "b"},
                                                   {"RENAME", "z", "z"},
                                                   {"SADD", "z", "x"}}) {
      Ask(command);
      ASSERT_EQ(node_->applied_sequence(), sequence) << command[0];
    }
  }
}

TEST_F(LargeValueTest, PopWhoseReplyIsTooLargeTakesNothing) {
  Set("max-reply-size", "1mb");
  const std::string half(600'000, 'v');
  Ask({"RPUSH", "l", half, half});
  Ask({"SADD", "s", half, half + "2"});
  Ask({"ZADD", "z", "1", half, "2", half + "2"});
  const Keyspace before = node_.Contents();
  for (const Words& pop : std::vector<Words>{{"LPOP", "l", "2"},
                                             {"SPOP", "s", "2"},
                                             {"ZPOPMIN", "z", "2"},
                                             {"SRANDMEMBER", "s", "-2"},
                                             {"LMPOP", "1", "l", "LEFT", "COUNT", "2"},
                                             {"ZMPOP", "1", "z", "MAX", "COUNT", "2"}}) {
    EXPECT_THAT(Ask(pop), StartsWith("-TOOBIG")) << pop[0];
  }
  EXPECT_TRUE(SameKeyspace(node_.Contents(), before));
}

TEST_F(LargeValueTest, ListThatRotatesAsItFallsDueIsWholeOrGone) {
  for (const int count : {1, 2, 500}) {
    Ask(WithMembers({"RPUSH", "ring"}, count));
    Ask({"PEXPIRE", "ring", "5"});
    clock_.set_tick(absl::Microseconds(70));
    int turns = 0;
    for (std::string item; (item = Ask({"LMOVE", "ring", "ring", "LEFT", "RIGHT"})) != "(nil)";) {
      ASSERT_EQ(item, Key("m", turns % count));
      ASSERT_LT(++turns, 100);
    }
    EXPECT_GT(turns, 0);
    EXPECT_EQ(Ask({"DBSIZE"}), ":0");
  }
}

TEST_F(LargeValueTest, WriteToADueCollectionStartsFromNothing) {
  ASSERT_OK(link_.CatchUp());
  Ask(WithMembers({"ZADD", "k"}, 500, true));
  Ask({"PEXPIRE", "k", "5"});
  clock_.Advance(absl::Milliseconds(6));
  ASSERT_OK(link_.CatchUp());
  EXPECT_EQ(replica_.Run({"ZCARD", "k"}), ":0");
  EXPECT_EQ(Ask({"RPUSH", "k", "a"}), ":1");
  EXPECT_EQ(Ask({"TTL", "k"}), ":-1");
  ExpectReplicaEqual();
}

}  // namespace
}  // namespace lapse
