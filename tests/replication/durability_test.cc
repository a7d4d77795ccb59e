// Syncing, rotation and compaction, with a failure at each of their steps.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "absl/functional/function_ref.h"
#include "replication/snapshot/snapshot_writer.h"
#include "tests/support/manual_clock.h"
#include "tests/support/memory_node.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

using testing::StartsWith;

class DurabilityTest : public testing::Test {
 protected:
  DurabilityTest() { EXPECT_OK(node_.Restart(kPrimary, {"--appendfsync", "always"})); }

  // True if it has been acknowledged.
  bool Write(const Words& command) {
    const std::string reply = node_.Run(command);
    node_.Maintain();
    return !reply.starts_with("-") && node_->log().HasCommitted(node_->applied_sequence());
  }

  void WriteKilobytes(int count) {
    for (int i = 0; i < count / 50; ++i) {
      ASSERT_TRUE(Write({"SET", "bulk:" + std::to_string(i % 12), std::string(50'000, 'v')}));
    }
  }

  void RunCompactor() {
    while (node_->compactor().RunSlice() == absl::ZeroDuration()) {
    }
  }

  // Fails the disk ever later in `work`, which returns how many INCRs were acknowledged.
  void CrashAtEachStep(absl::FunctionRef<int()> work) {
    const MemoryDisk::Image files = disk_.image();
    const Keyspace contents = node_.Contents();
    for (const std::string crash : {"kill", "power loss", "torn", "heals, then power loss"}) {
      bool failed = true;
      for (size_t steps = 0; failed; ++steps) {
        SCOPED_TRACE(crash + " after " + std::to_string(steps));
        disk_.Restore(files);
        ASSERT_OK(node_.Restart());
        const size_t failures = disk_.failures();
        disk_.FailAfter(steps);
        int acknowledged = work();
        failed = disk_.failures() > failures;
        ASSERT_TRUE(failed || steps > 10) << "the work did not take place";
        disk_.Mend();
        if (crash.starts_with("heals")) {
          clock_.Advance(absl::Minutes(1));
          node_.Maintain();
          RunCompactor();
          ASSERT_TRUE(Write({"INCR", "counter"}));
          acknowledged = std::stoi(node_.Run({"GET", "counter"}));
        }
        Random random(steps);
        if (crash == "torn") disk_.LosePowerAndTear(random);
        if (crash.ends_with("power loss")) disk_.LosePower();
        ASSERT_OK(node_.Restart());
        ASSERT_GE(std::stoi(node_.Run({"INCRBY", "counter", "0"}).substr(1)), acknowledged);
        node_.Run({"DEL", "counter"});
        ASSERT_TRUE(SameKeyspace(node_.Contents(), contents));
      }
    }
  }

  ManualClock clock_;
  MemoryNode node_{clock_, kPrimary};
  MemoryDisk& disk_ = node_.disk();
};

TEST_F(DurabilityTest, CrashAtAnyStepOfARotationLosesNothingAcknowledged) {
  WriteKilobytes(1'100);
  CrashAtEachStep([&] {
    node_.Run({"CONFIG", "SET", "repl-backlog-size", "1mb"});
    // So that the old file has an unsynced end.
    node_.Run({"INCR", "counter"});
    RunCompactor();
    return Write({"INCR", "counter"}) ? 2 : 0;
  });
}

TEST_F(DurabilityTest, RotationThatKeepsFailingLeavesNoPileOfFiles) {
  WriteKilobytes(1'100);
  node_.Run({"CONFIG", "SET", "repl-backlog-size", "1mb"});
  const size_t files = disk_.image().size();
  for (int attempt = 0; attempt < 20; ++attempt) {
    disk_.Mend();
    attempt < 10 ? disk_.FailWrites() : disk_.FailSyncs();
    RunCompactor();
  }
  EXPECT_GE(disk_.failures(), 20);
  EXPECT_EQ(disk_.image().size(), files);
}

TEST_F(DurabilityTest, CrashAtAnyStepOfACompactionLosesNothingAcknowledged) {
  WriteKilobytes(600);
  CrashAtEachStep([&] {
    int acknowledged = 0;
    node_->compactor().Request();
    while (node_->compactor().state().ended == 0) {
      node_->compactor().RunSlice();
      acknowledged += Write({"INCR", "counter"}) ? 1 : 0;
    }
    return acknowledged;
  });
}

TEST_F(DurabilityTest, AfterAFailedSyncWritesResumeOnlyOnANewSnapshot) {
  disk_.FailSyncs();
  EXPECT_FALSE(Write({"SET", "key", "1"}));
  disk_.Mend();
  node_.Maintain();
  EXPECT_THAT(node_.Run({"INCR", "key"}), StartsWith("-MISCONF"));
  EXPECT_EQ(node_.Run({"GET", "key"}), "1");

  RunCompactor();
  EXPECT_TRUE(node_->log().HasCommitted(1));
  EXPECT_FALSE(disk_.image().contains("log-1.lapse")) << "the kernel may have dropped its pages";
  EXPECT_TRUE(Write({"INCR", "key"}));
  disk_.LosePower();
  ASSERT_OK(node_.Restart());
  EXPECT_EQ(node_.Run({"GET", "key"}), "2");
}

TEST_F(DurabilityTest, OneSyncAnswersEveryWriteThatWaitedForIt) {
  NodeClient first(node_.node());
  NodeClient second(node_.node());
  for (NodeClient* client : {&first, &second}) {
    client->Run({"INCR", "counter"});
    EXPECT_FALSE(node_->admission().CanSendReply(client->session().barrier));
  }
  disk_.FailAfter(2);  // A sync, and the mark that tells of it.
  node_.Maintain();
  EXPECT_EQ(disk_.failures(), 0);
  EXPECT_TRUE(node_->admission().CanSendReply(first.session().barrier));
  EXPECT_TRUE(node_->admission().CanSendReply(second.session().barrier));
}

TEST_F(DurabilityTest, FilesStayWithinAFewTimesTheDataHoweverMuchIsWritten) {
  node_.Run({"CONFIG", "SET", "auto-aof-rewrite-min-size", "100kb"});
  for (int round = 0; round < 20; ++round) {
    WriteKilobytes(600);
    clock_.Advance(absl::Seconds(1));
    RunCompactor();
    size_t file_bytes = 0;
    for (const auto& [name, bytes] : disk_.image()) file_bytes += bytes.size();
    ASSERT_LT(file_bytes, 2 * node_->store().used_bytes() + 1'000) << "in round " << round;
  }
}

TEST_F(DurabilityTest, EditOfAValueThatChangedMuchDuringASnapshotWaitsButItsRemovalDoesNot) {
  for (const bool removes : {false, true}) {
    node_.Run({"SET", "long", std::string(3'000'000, 'a')});
    SnapshotWriter writer(node_->applier());
    ByteBuffer frames;
    while (!writer.holds_pins()) writer.WriteFrame(frames);

    NodeClient editor(node_.node());
    EXPECT_EQ(editor.Run({"SETRANGE", "long", "0", std::string(1'000'000, 'b')}), ":3000000");
    EXPECT_EQ(editor.Run({"APPEND", "long", "b"}), "");
    EXPECT_TRUE(editor.session().parking);
    EXPECT_EQ(node_.Run({"STRLEN", "long"}), ":3000000");
    if (removes) {
      EXPECT_EQ(node_.Run({"DEL", "long"}), ":1");
    }
    while (!writer.done()) writer.WriteFrame(frames);
    EXPECT_GT(frames.size(), 3'000'000);
    EXPECT_EQ(editor.Run({"APPEND", "long", "b"}), removes ? ":1" : ":3000001");
  }
}

}  // namespace
}  // namespace lapse
