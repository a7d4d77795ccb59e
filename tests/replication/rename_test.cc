// Renames and copies, which are logged by name.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "storage/keyspace/replay.h"
#include "tests/replication/rename_fixtures.h"

namespace lapse {
namespace {

using testing::HasSubstr;

Words AddMembers(const std::string& key, int count) {
  Words add{"SADD", key};
  for (int member = 0; member < count; ++member) add.push_back(std::to_string(member));
  return add;
}

TEST(RenameTest, NeitherNodeWaitsForASnapshotThatIsReadingTheSourceOrTheTarget) {
  for (const Words& rename :
       {Words{"RENAME", "read", "other"}, {"RENAME", "other", "read"}, {"MOVE", "read", "1"}}) {
    SCOPED_TRACE(testing::PrintToString(rename));
    NodePair pair;
    pair.primary.Run({"SET", "read", std::string(1'000'000, 'r')});
    pair.primary.Run({"SET", "other", std::string(200, 'o')});
    ASSERT_OK(pair.link.CatchUp());
    std::array snapshots{SteppedSnapshot(pair.primary), SteppedSnapshot(pair.replica)};
    for (SteppedSnapshot& snapshot : snapshots) {
      while (!snapshot.writer().holds_pins()) snapshot.Step();
      snapshot.Step();
    }
    EXPECT_THAT(pair.primary.Run(rename), testing::AnyOf("+OK", ":1"));
    ASSERT_OK(pair.link.Transfer());
    pair.replica->applier().RunSlice();
    EXPECT_TRUE(SameKeyspace(pair.replica.Contents(), pair.primary.Contents()));
    for (SteppedSnapshot& snapshot : snapshots) {
      snapshot.Finish();
      snapshot.ExpectToLoadAsTheNodeIs();
    }
  }
}

TEST(RenameTest, PinnedValueIsRenamedAtOnceButAReplicaWaitsToEditItUnderItsNewName) {
  NodePair pair;
  pair.primary.Run({"SET", "a", std::string(2'000'000, 'v')});
  ASSERT_OK(pair.link.CatchUp());
  SteppedSnapshot snapshot(pair.replica);
  while (!snapshot.writer().holds_pins()) snapshot.Step();
  pair.primary.Run({"SETRANGE", "a", "0", std::string(900'000, 'w')});  // Further edits must wait.
  pair.primary.Run({"RENAME", "a", "b"});
  for (const Words& command :
       {Words{"MULTI"}, {"RENAME", "b", "c"}, {"APPEND", "c", "!"}, {"EXEC"}}) {
    pair.primary.Run(command);
  }
  ASSERT_OK(pair.link.Transfer());
  pair.replica->applier().RunSlice();
  EXPECT_EQ(pair.replica.Run({"STRLEN", "b"}), ":2000000");
  snapshot.Finish();
  ASSERT_OK(pair.link.CatchUp());
  EXPECT_EQ(pair.replica.Run({"STRLEN", "c"}), ":2000001");
  snapshot.ExpectToLoadAsTheNodeIs();
}

TEST(RenameTest, BothNodesKeepTheVeryObjectAndItsMemory) {
  NodePair pair;
  pair.primary.Run(AddMembers("a", 5'000));
  ASSERT_OK(pair.link.CatchUp());
  const auto object_of = [](MemoryNode& node, uint32_t database, const char* key) {
    Accessor accessor = Accessor::ForReplay(node->store());
    return Transaction(accessor, kAllStripes).Find(database, key, Lookup::kPeek).object();
  };
  const std::array objects{object_of(pair.primary, 0, "a"), object_of(pair.replica, 0, "a")};
  const std::array used{pair.primary->store().used_bytes(), pair.replica->store().used_bytes()};
  pair.primary.Run({"RENAME", "a", "b"});
  pair.primary.Run({"MOVE", "b", "3"});
  ASSERT_OK(pair.link.CatchUp());
  size_t index = 0;
  for (MemoryNode* node : {&pair.primary, &pair.replica}) {
    ASSERT_EQ(object_of(*node, 3, "b"), objects.at(index));
    EXPECT_FALSE(objects.at(index)->shared());
    EXPECT_EQ((*node)->store().used_bytes(), used.at(index++));
  }
  EXPECT_THAT(pair.primary.DumpLog(), HasSubstr(R"(COPY db=3 "b" from db=0 "b")"));
}

TEST(RenameTest, KeyKeepsWhatEvictionKnowsOfIt) {
  NodePair pair;
  pair.primary.Run({"CONFIG", "SET", "maxmemory-policy", "allkeys-lfu", "lfu-log-factor", "0"});
  pair.primary.Run({"SET", "a", "v"});
  for (int i = 0; i < 20; ++i) pair.primary.Run({"GET", "a"});
  EXPECT_EQ(pair.primary.Run({"OBJECT", "FREQ", "a"}), ":25");
  pair.primary.Run({"RENAME", "a", "b"});
  EXPECT_EQ(pair.primary.Run({"OBJECT", "FREQ", "b"}), ":26");
}

TEST(RenameTest, WatchOnAReplicaSeesBothKeysChange) {
  NodePair pair;
  for (const char* watched : {"a", "b"}) {
    pair.primary.Run({"SET", "a", std::string(10'000, 'v')});
    ASSERT_OK(pair.link.CatchUp());
    pair.replica.Run({"WATCH", watched});
    pair.primary.Run({"RENAME", "a", "b"});
    ASSERT_OK(pair.link.CatchUp());
    pair.replica.Run({"MULTI"});
    pair.replica.Run({"PING"});
    EXPECT_EQ(pair.replica.Run({"EXEC"}), "(nil)") << watched;
  }
}

TEST(RenameTest, BothNodesLeaveTheLargeValueThatItReplacesToBeFreedInTheBackground) {
  for (const Words& fill : {AddMembers("target", 5'000), {"SETRANGE", "target", "2000000", "v"}}) {
    // The source is logged by value, and by name.
    for (const size_t source_bytes : {1, 10'000}) {
      NodePair pair;
      pair.primary.Run(fill);
      pair.primary.Run({"SET", "source", std::string(source_bytes, 'v')});
      ASSERT_OK(pair.link.CatchUp());
      for (MemoryNode* node : {&pair.primary, &pair.replica}) (*node)->store().reclaimer().Drain();
      pair.primary.Run({"RENAME", "source", "target"});
      ASSERT_OK(pair.link.CatchUp());
      for (MemoryNode* node : {&pair.primary, &pair.replica}) {
        EXPECT_EQ((*node)->store().reclaimer().counts().pending_values, 1) << fill[0];
      }
    }
  }
}

TEST(RenameTest, SourceThatIsDueByTheTimeAReplicaOrARestartComesToItIsStillRenamed) {
  NodePair pair;
  const std::string value(10'000, 'v');
  pair.primary.Run({"SET", "a", value, "PX", "100"});
  ASSERT_OK(pair.link.CatchUp());
  ASSERT_EQ(pair.replica.Run({"CONFIG", "SET", "replica-apply-delay-ms", "500"}), "+OK");
  pair.primary.Run({"RENAME", "a", "b"});
  pair.primary.Run({"PERSIST", "b"});
  ASSERT_OK(pair.link.CatchUp());
  pair.clock.Advance(absl::Milliseconds(499));
  pair.replica.Apply();
  EXPECT_EQ(pair.replica.Run({"EXISTS", "a", "b"}), ":0");
  pair.clock.Advance(absl::Milliseconds(1));
  pair.replica.Apply();
  pair.link.Cut();
  ASSERT_OK(pair.primary.Restart());
  for (MemoryNode* node : {&pair.primary, &pair.replica}) {
    EXPECT_TRUE(SameKeyspace(node->Contents(), {{{0, "b"}, {value}}}));
  }
}

TEST(RenameTest, LogThatIsCutAnywhereInItLeavesTheValueUnderExactlyOneName) {
  NodePair pair;
  MemoryNode& node = pair.primary;
  node.Run({"SET", "a", std::string(200, 'v')});
  const Keyspace before = node.Contents();
  const uint64_t bytes_before = node->log().files().end().byte;
  node.Run({"RENAME", "a", "b"});
  const Keyspace after = node.Contents();
  const uint64_t bytes = node->log().files().end().byte - bytes_before;
  const MemoryDisk::Image whole = node.disk().image();
  for (uint64_t cut = 0; cut <= bytes; ++cut) {
    MemoryDisk::Image image = whole;
    for (auto& [name, contents] : image) {
      if (name.starts_with("log-")) contents.resize(contents.size() - cut);
    }
    node.disk().Restore(image);
    ASSERT_OK(node.Restart());
    EXPECT_TRUE(SameKeyspace(node.Contents(), cut == 0 ? after : before)) << cut;
  }
}

TEST(RenameTest, RecordWhoseSourceIsNotAsItSaysChangesNothing) {
  NodePair pair;
  pair.primary.Run({"SET", "a", "v"});
  pair.primary.Run({"SET", "b", "old"});
  const Keyspace before = pair.primary.Contents();
  const auto applies = [&](Change change) {
    change.effect = Effect::kCopy;
    change.key = "b";
    Accessor accessor = Accessor::ForReplay(pair.primary->store());
    Transaction transaction(accessor, kAllStripes);
    return ApplyChange(transaction, change);
  };
  EXPECT_FALSE(applies({.value = "missing"}));
  EXPECT_FALSE(applies({.value = "b"}));
  EXPECT_FALSE(applies({.value = "a", .offset = 1}));
  EXPECT_FALSE(applies({.value = "a", .offset = uint64_t{1} << 32}));
  EXPECT_FALSE(applies({.value = "a", .deadline_ms = 1}));
  EXPECT_FALSE(applies({.value = "a", .type = ValueType::kSet}));
  EXPECT_TRUE(SameKeyspace(pair.primary.Contents(), before));
  EXPECT_TRUE(applies({.value = "a"}));
}

// It takes no memory at first, but a restart and a new replica need room for each key's value.
TEST(RenameTest, CopyMayNotTakeTheDataFarPastTheLimitUnlessAnyKeyCanMakeWay) {
  NodePair pair;
  MemoryNode& node = pair.primary;
  node.Run({"CONFIG", "SET", "maxmemory", "1000000"});
  node.Run({"SET", "a", std::string(400'000, 'v')});
  EXPECT_EQ(node.Run({"COPY", "a", "b"}), ":1");
  for (const char* policy : {"noeviction", "volatile-lru"}) {
    node.Run({"CONFIG", "SET", "maxmemory-policy", policy});
    EXPECT_THAT(node.Run({"COPY", "a", "c"}), testing::StartsWith("-OOM")) << policy;
  }
  EXPECT_EQ(node.Run({"COPY", "a", "b", "REPLACE"}), ":1");
  node.Run({"DEL", "b"});
  for (const Words& command : {Words{"MULTI"}, {"COPY", "a", "b"}, {"COPY", "a", "c"}}) {
    node.Run(command);
  }
  EXPECT_THAT(node.Run({"EXEC"}), HasSubstr("OOM"));
  EXPECT_LE(node->store().used_bytes(), 1'000'000);

  node.Run({"CONFIG", "SET", "maxmemory-policy", "allkeys-lru"});
  node.Run({"COPY", "a", "b"});
  EXPECT_EQ(node.Run({"COPY", "a", "c"}), ":1");
}

}  // namespace
}  // namespace lapse
