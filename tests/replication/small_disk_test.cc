// A primary and a replica on disks of a few MB, which they or another program may fill.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <string>

#include "absl/strings/str_cat.h"
#include "tests/support/manual_clock.h"
#include "tests/support/memory_link.h"
#include "tests/support/memory_node.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

class SmallDiskTest : public testing::Test {
 protected:
  static constexpr uint64_t kDiskBytes = 6'000'000;
  static constexpr size_t kValueBytes = 30'000;
  // They take a quarter of the disk.
  static constexpr int kKeys = 50;
  // They would fill it twice.
  static constexpr int kManyWrites = 400;

  SmallDiskTest() {
    for (MemoryNode* node : {&primary_, &replica_}) {
      node->disk().SetCapacity(kDiskBytes);
      Rest(*node);
    }
  }

  // Lets a node's other threads work until they would wait.
  void Rest(MemoryNode& node, absl::Duration time = absl::Milliseconds(250)) {
    clock_.Advance(time);
    node.Maintain();
    while (node->compactor().RunSlice() == absl::ZeroDuration()) {
    }
    node.Maintain();
  }

  // Writers are at their fastest: the compactor gets a slice only while they wait.
  std::string Write(const Words& command) {
    for (int tries = 0; tries < 1000; ++tries) {
      if (std::string reply = primary_.Run(command); !reply.empty()) return reply;
      clock_.Advance(primary_->compactor().RunSlice());
      if (replicates_) Replicate();
    }
    return "it waits for ever";
  }

  std::string Set(int key) {
    return Write({"SET", absl::StrCat(key), std::string(kValueBytes, "abcdefg"[++sets_ % 7])});
  }

  void Overwrite(int writes) {
    for (int i = 0; i < writes; ++i) {
      ASSERT_EQ(Set(i % kKeys), "+OK") << i;
      if (replicates_) Replicate();
    }
  }

  void Replicate() {
    link_error_ = link_.CatchUp();
    replica_->compactor().RunSlice();
  }

  void ExpectReplicaToCatchUp() {
    for (int i = 0; i < 10; ++i) {
      Replicate();
      Rest(replica_);
    }
    EXPECT_OK(link_error_);
    EXPECT_TRUE(replica_.Contents() == primary_.Contents());
  }

  void ExpectWritesToGoOnAndLast() {
    Rest(primary_, absl::Seconds(20));
    EXPECT_EQ(Write({"SET", "after", "v"}), "+OK");
    EXPECT_TRUE(primary_->log().HasCommitted(primary_->applied_sequence()));
    const Keyspace contents = primary_.Contents();
    link_.Cut();
    ASSERT_OK(primary_.Restart());
    EXPECT_TRUE(primary_.Contents() == contents);
  }

  // As another program would.
  static void Fill(MemoryNode& node) {
    const std::string bytes(node.disk().FreeBytes().value_or(0), 'x');
    const auto file = node.disk().Open(absl::StrCat("other-", bytes.size()), Disk::Mode::kReplace);
    ASSERT_OK(file);
    ASSERT_OK((*file)->WriteAt(0, bytes));
  }

  ManualClock clock_;
  MemoryNode primary_{clock_, kPrimary};
  MemoryNode replica_{clock_, kReplica, {}, 2};
  MemoryLink link_{primary_, replica_};
  bool replicates_ = false;
  absl::Status link_error_;
  int sets_ = 0;
};

TEST_F(SmallDiskTest, WritersWaitAndTheDiskNeverFills) {
  Overwrite(kManyWrites);
  EXPECT_GT(primary_->log().throttle().waits(), 0);
  EXPECT_EQ(primary_.disk().failures(), 0);
  ExpectWritesToGoOnAndLast();
}

TEST_F(SmallDiskTest, TransactionsAndScriptsWaitBeforeTheyBeginAndReadsNever) {
  Overwrite(kKeys);
  const std::string value(kValueBytes, 'v');
  while (primary_.Run({"SET", "0", value}) == "+OK") {
  }
  while (primary_.Run({"SET", "small", value.substr(0, 500)}) == "+OK") {
  }
  NodeClient other(primary_.node());
  EXPECT_EQ(other.Run({"STRLEN", "0"}), absl::StrCat(":", kValueBytes));
  const Words script = {"EVAL", "for i = 1, 5 do redis.call('SET', 's' .. i, ARGV[1]) end return 1",
                        "0", value};
  EXPECT_EQ(NodeClient(primary_.node()).Run(script), "");
  other.Run({"MULTI"});
  EXPECT_EQ(other.Run({"SET", "a", value}), "+QUEUED");
  EXPECT_EQ(other.Run({"SET", "b", value}), "+QUEUED");
  EXPECT_EQ(other.Run({"EXEC"}), "");
  EXPECT_EQ(NodeClient(primary_.node()).Run({"EXISTS", "s1", "a"}), ":0");

  Rest(primary_);
  EXPECT_EQ(other.Run({"EXEC"}), "*2 +OK +OK");
  EXPECT_EQ(other.Run(script), ":1");
}

TEST_F(SmallDiskTest, DataThatOutgrowsTheDiskIsRefusedAndDeletingSomeIsTheWayOut) {
  int keys = 0;
  while (Set(keys) == "+OK") ++keys;
  EXPECT_THAT(Set(keys), StartsWith("-MISCONF The disk is too full"));
  EXPECT_GT(keys * kValueBytes, kDiskBytes * 2 / 5);
  ASSERT_OK(primary_.Restart());
  Rest(primary_);
  for (int key = kKeys; key < keys; ++key) ASSERT_EQ(Write({"DEL", absl::StrCat(key)}), ":1");
  Overwrite(kKeys);
  EXPECT_EQ(primary_.disk().failures(), 0);
  ExpectWritesToGoOnAndLast();
}

TEST_F(SmallDiskTest, DeletionsAreAWayOutOfADiskThatAnotherProgramFilled) {
  Overwrite(2 * kKeys);
  Rest(primary_);
  Fill(primary_);
  Set(0);
  Rest(primary_);
  EXPECT_THAT(Set(0), StartsWith("-MISCONF"));
  for (int key = 1; key < kKeys; ++key) ASSERT_EQ(Write({"DEL", absl::StrCat(key)}), ":1");
  ExpectWritesToGoOnAndLast();
}

TEST_F(SmallDiskTest, FlushIsAWayOutHoweverOftenTheDiskIsFilledAndTheNodeRestarted) {
  Overwrite(2 * kKeys);
  for (int i = 0; i < 10; ++i) {
    Rest(primary_);
    Fill(primary_);
    ASSERT_OK(primary_.Restart());
  }
  Rest(primary_);
  Fill(primary_);
  EXPECT_EQ(primary_.Run({"DBSIZE"}), absl::StrCat(":", kKeys));
  EXPECT_EQ(Write({"FLUSHALL"}), "+OK");
  ExpectWritesToGoOnAndLast();
}

TEST_F(SmallDiskTest, FlushIsAWayOutBehindAWriteThatCanNeverBeLogged) {
  Overwrite(kKeys);
  ExpectReplicaToCatchUp();
  Rest(primary_);
  Fill(primary_);
  primary_.Run({"SET", "large", std::string(500'000, 'v')});
  Rest(primary_, absl::Seconds(2));
  ASSERT_TRUE(primary_->log().failing());
  EXPECT_EQ(Write({"FLUSHDB"}), "+OK");
  Rest(primary_);
  Replicate();
  ExpectReplicaToCatchUp();
  ExpectWritesToGoOnAndLast();
}

TEST_F(SmallDiskTest, ReplicaKeepsUpWithOneFullSync) {
  Overwrite(kKeys);
  replicates_ = true;
  Overwrite(kManyWrites);
  ExpectReplicaToCatchUp();
  EXPECT_EQ(link_.full_syncs(), 1);
  EXPECT_EQ(primary_.disk().failures() + replica_.disk().failures(), 0);
}

TEST_F(SmallDiskTest, StalledFullSyncDoesNotKeepTheLog) {
  Overwrite(kKeys);
  ASSERT_OK(link_.Connect());
  ASSERT_OK(link_.Send());
  Overwrite(kManyWrites);
  EXPECT_EQ(primary_.disk().failures(), 0);
  ExpectReplicaToCatchUp();
}

TEST_F(SmallDiskTest, PausedReplicaStopsReceivingBeforeItsDiskIsFull) {
  primary_.disk().SetCapacity(100 * kDiskBytes);
  Overwrite(kKeys);
  ExpectReplicaToCatchUp();
  replica_->applier().faults().Pause();
  replicates_ = true;
  Overwrite(kManyWrites / 2);
  replica_->applier().faults().Resume();
  ExpectReplicaToCatchUp();
  EXPECT_EQ(link_.full_syncs(), 1);
  EXPECT_EQ(replica_.disk().failures(), 0);
}

TEST_F(SmallDiskTest, ReplicaWithTooSmallADiskKeepsItsDataUntilThePrimaryHasLess) {
  primary_.disk().SetCapacity(100 * kDiskBytes);
  replicates_ = true;
  for (int key = 0; key < 5 * kKeys; ++key) {
    ASSERT_EQ(Set(key), "+OK");
    Replicate();
    Rest(replica_);
  }
  EXPECT_THAT(link_error_, IsError(absl::StatusCode::kResourceExhausted, "disk is too small"));
  EXPECT_EQ(replica_.Run({"EXISTS", "0"}), ":1");
  EXPECT_EQ(link_.full_syncs(), 1);

  for (int key = kKeys; key < 5 * kKeys; ++key) primary_.Run({"DEL", absl::StrCat(key)});
  ExpectReplicaToCatchUp();
  EXPECT_EQ(link_.full_syncs(), 2);
}

TEST_F(SmallDiskTest, ReplicaWhoseDiskAnotherProgramFilledFollowsAFlush) {
  Overwrite(kKeys);
  ExpectReplicaToCatchUp();
  Fill(replica_);
  Write({"SET", "large", std::string(500'000, 'v')});
  for (int i = 0; i < 5; ++i) {
    Replicate();
    Rest(replica_);
  }
  EXPECT_FALSE(link_error_.ok());
  EXPECT_EQ(replica_.Run({"DBSIZE"}), absl::StrCat(":", kKeys));
  Write({"FLUSHALL"});
  Set(0);
  ExpectReplicaToCatchUp();
}

TEST_F(SmallDiskTest, FullSyncIsJudgedByItsSnapshotAndNotByMemory) {
  primary_.disk().SetCapacity(100 * kDiskBytes);
  Words command = {"ZADD", "set"};
  for (int i = 0; i < 40'000; ++i) command.insert(command.end(), {"1", absl::StrCat(i)});
  Write(command);
  replica_.disk().SetCapacity(primary_->store().used_bytes() * 3 / 2);
  ExpectReplicaToCatchUp();
}

TEST_F(SmallDiskTest, IdleNodeRestsThoughItsSnapshotIsLargerThanItsMemory) {
  primary_.disk().SetCapacity(100 * kDiskBytes);
  const Words flags = {"--auto-aof-rewrite-min-size", "1", "--auto-aof-rewrite-percentage", "1"};
  ASSERT_OK(primary_.Restart(kPrimary, flags));
  const std::string key(300'000, 'k');
  for (int i = 0; i < 8; ++i) Write({"APPEND", key, std::string(1'000'000, 'v')});
  for (int i = 0; i < 5; ++i) Rest(primary_);
  EXPECT_EQ(primary_->compactor().state().ended, 1);
  EXPECT_LT(primary_->journal().snapshot_bytes(), 10'000'000);

  ASSERT_OK(primary_.Restart());
  for (int i = 0; i < 5; ++i) {
    Write({"INCR", "counter"});
    Rest(primary_);
  }
  EXPECT_EQ(primary_->compactor().state().ended, 0);
}

TEST_F(SmallDiskTest, WriteThatIsRefusedForALaggingReplicaReadsNoFile) {
  ASSERT_OK(primary_.Restart(kPrimary, {"--min-replicas-to-write", "1"}));
  ASSERT_OK(link_.CatchUp());
  link_.Probe();
  ASSERT_EQ(primary_.Run({"SET", "key", "v"}), "+OK");
  clock_.Advance(absl::Minutes(1));
  link_.Probe();
  primary_.Maintain();
  const size_t reads = primary_.disk().reads();
  EXPECT_THAT(primary_.Run({"SET", "key", "v"}), HasSubstr("NOREPLICAS"));
  EXPECT_EQ(primary_.disk().reads(), reads);
}

}  // namespace
}  // namespace lapse
