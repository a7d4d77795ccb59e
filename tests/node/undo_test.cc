// A transaction or script that cannot go on leaves no trace.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <vector>

#include "common/random.h"
#include "tests/node/cache_fixture.h"
#include "tests/support/keyspace.h"
#include "tests/support/memory_link.h"
#include "tests/support/memory_node.h"
#include "tests/support/random_command.h"

namespace lapse {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

class UndoTest : public CacheFixture {
 protected:
  // Runs `commands` in a transaction whose last step runs out of memory.
  void RunAndUndo(const std::vector<Words>& commands) {
    ASSERT_EQ(Ask({"MULTI"}), "+OK");
    for (const Words& command : commands) ASSERT_EQ(Ask(command), "+QUEUED") << command[0];
    Ask({"EVAL", "return ('x'):rep(1e15)", "0"});
    ASSERT_THAT(Ask({"EXEC"}), StartsWith("-EXECABORT"));
  }

  void ExpectNoTraceOf(const std::vector<Words>& commands) {
    const Keyspace before = node_.Contents();
    const uint64_t sequence = node_->log().last_sequence();
    RunAndUndo(commands);
    ASSERT_TRUE(SameKeyspace(node_.Contents(), before));
    ASSERT_EQ(node_->store().Keys(false), before.size());
    ASSERT_EQ(node_->log().last_sequence(), sequence);
  }
};

TEST_F(UndoTest, AnyCommandsAreUndoneAlsoDuringSnapshots) {
  MemoryNode replica(clock_, kReplica);
  Random random(1);
  {
    MemoryLink link(node_, replica);
    for (int round = 0; round < 40; ++round) {
      std::vector<Words> commands;
      for (int i = 0; i < 25; ++i) {
        Ask(RandomCommand(random));
        commands.push_back(RandomCommand(random));
      }
      clock_.Advance(absl::Milliseconds(100));
      if (round % 10 == 0) node_->compactor().Request();
      node_->compactor().RunSlice();
      ASSERT_NO_FATAL_FAILURE(ExpectNoTraceOf(commands)) << round;
      ASSERT_TRUE(link.CatchUp().ok());
    }
  }
  const Keyspace contents = node_.Contents();
  EXPECT_TRUE(SameKeyspace(replica.Contents(), contents));
  ASSERT_TRUE(node_.Restart().ok());
  EXPECT_TRUE(SameKeyspace(node_.Contents(), contents));
}

TEST_F(UndoTest, EachEditOfALargeValueIsUndone) {
  Ask(WithMembers({"RPUSH", "list"}, 600));
  Ask(WithMembers({"RPUSH", "list"}, 600));
  Ask(WithMembers({"SADD", "set"}, 600));
  Ask(WithMembers({"HSET", "hash"}, 600, true));
  Ask(WithMembers({"ZADD", "zset"}, 600, true));
  Ask({"SET", "string", std::string(20'000, 's')});
  Ask({"SET", "long", std::string(1'500'000, 'l'), "EX", "100"});
  const std::vector<Words> edits{{"COPY", "list", "copy"},
                                 {"LREM", "list", "0", Key("m", 7)},
                                 {"LSET", "list", "9", std::string(20'000, 'i')},
                                 {"LTRIM", "list", "100", "110"},
                                 {"LPOP", "copy", "1200"},
                                 {"SPOP", "set", "599"},
                                 {"HSET", "hash", "3", std::string(20'000, 'f'), "new", "v"},
                                 {"HDEL", "hash", "3", "4"},
                                 {"ZINCRBY", "zset", "5", Key("m", 1)},
                                 {"ZREMRANGEBYRANK", "zset", "0", "-1"},
                                 {"APPEND", "string", "tail"},
                                 {"SETRANGE", "string", "1200000", "far"},
                                 {"SETRANGE", "long", "1499999", std::string(200'000, 'x')},
                                 {"PERSIST", "long"},
                                 {"RENAME", "hash", "long"},
                                 {"SWAPDB", "0", "1"},
                                 {"FLUSHALL"},
                                 {"SET", "list", "after"}};
  for (const Words& edit : edits) ASSERT_NO_FATAL_FAILURE(ExpectNoTraceOf({edit})) << edit[0];
  ExpectNoTraceOf(edits);
  Ask({"FLUSHALL"});
  EXPECT_EQ(node_->store().used_bytes(), MemoryNode(clock_, kPrimary)->store().used_bytes());
}

TEST_F(UndoTest, KeysThatCameBackStillExpire) {
  Fill("k", 50, {"PX", "500"});
  ExpectNoTraceOf({{"PERSIST", Key("k", 1)}, {"DEL", Key("k", 2)}, {"FLUSHALL"}});
  clock_.Advance(absl::Seconds(1));
  node_.ExpireDueKeys();
  EXPECT_EQ(Ask({"DBSIZE"}), ":0");
}

TEST_F(UndoTest, WatchersAndTheSelectedDatabaseAreUntouched) {
  NodeClient watcher(node_.node());
  Ask({"SET", "k", "0"});
  watcher.Run({"WATCH", "k", "missing"});
  RunAndUndo({{"SET", "k", "1"}, {"SET", "missing", "1"}, {"SELECT", "1"}});
  watcher.Run({"MULTI"});
  watcher.Run({"INCR", "k"});
  EXPECT_EQ(watcher.Run({"EXEC"}), "*1 :1");
  EXPECT_EQ(Ask({"GET", "k"}), "1");
}

TEST_F(UndoTest, NothingIsEvictedForAScriptThatIsUndone) {
  Fill("k", 500);
  Set("maxmemory-policy", "allkeys-lru");
  SetLimit(Info("used_memory") + 100'000);
  EXPECT_THAT(Ask({"EVAL", "for i = 1, 1e9 do redis.pcall('setrange', i, 1e5, 'x') end", "0"}),
              HasSubstr("It has changed nothing"));
  EXPECT_EQ(Lost("k", 500), 0);
  EXPECT_EQ(Ask({"DBSIZE"}), ":500");
}

TEST_F(UndoTest, ANodeThatKeepsNothingBoundsAndUndoesToo) {
  ASSERT_TRUE(
      node_
          .Restart(kPrimary, {"--appendonly", "no", "--maxmemory", "0", "--machine-memory", "16mb"})
          .ok());
  for (const char* step :
       {"'set', i, ('x'):rep(1e4)", "'setrange', i, 1e5, 'x'", "'rpush', 'list', ('x'):rep(1e4)"}) {
    const std::string script = std::string("for i = 1, 1e4 do redis.pcall(") + step + ") end";
    EXPECT_THAT(Ask({"EVAL", script, "0"}), HasSubstr("It has changed nothing")) << step;
    EXPECT_EQ(Ask({"DBSIZE"}), ":0");
  }
  EXPECT_EQ(node_->transaction_bytes(), 0);
}

TEST_F(UndoTest, AScriptMayChangeEveryKeyWhileThereIsRoom) {
  Set("transaction-max-memory", "1mb");
  Fill("k", 1'000, {}, 2'000);
  const std::string script =
      "for _, key in ipairs(redis.call('keys', '*')) do redis.call('set', key, ARGV[1]) end";
  LimitToWhatIsUsed();
  EXPECT_THAT(Ask({"EVAL", script, "0", std::string(2'000, 'w')}), HasSubstr("changed nothing"));
  SetLimit(100'000'000);
  EXPECT_EQ(Ask({"EVAL", script, "0", std::string(2'000, 'w')}), "(nil)");
}

TEST_F(UndoTest, AScriptsOwnErrorKeepsItsWrites) {
  EXPECT_THAT(Ask({"EVAL", "redis.call('set', 'k', 1) redis.call('lpop', 'k')", "0"}),
              StartsWith("-WRONGTYPE"));
  EXPECT_EQ(Ask({"GET", "k"}), "1");
}

TEST_F(UndoTest, OneCommandCannotAskForMoreThanTheMachineHas) {
  ASSERT_TRUE(node_.Restart(kPrimary, {"--maxmemory", "0", "--machine-memory", "64mb"}).ok());
  Ask({"SETRANGE", "ballast", "46000000", "x"});
  Ask(WithMembers({"SADD", "set"}, 80'000));
  for (const Words& command : std::vector<Words>{{"SETRANGE", "k", "30000000", "x"},
                                                 {"SETBIT", "k", "240000000", "1"},
                                                 {"BITFIELD", "k", "SET", "u8", "240000000", "1"},
                                                 {"BITOP", "NOT", "k", "ballast"},
                                                 {"SUNIONSTORE", "k", "set"}}) {
    EXPECT_THAT(Ask(command), StartsWith("-OOM")) << command[0];
    EXPECT_EQ(Ask({"EXISTS", "k"}), ":0");
  }
  EXPECT_THAT(Ask({"EVAL", "redis.call('set', 'k', 1) redis.pcall('setrange', 'j', 3e7, 1)", "0"}),
              HasSubstr("It has changed nothing"));
  EXPECT_EQ(Ask({"EXISTS", "k"}), ":0");
}

}  // namespace
}  // namespace lapse
