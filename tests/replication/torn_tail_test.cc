// Telling what a power cut leaves in the log from damage to what was synced.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>
#include <string>

#include "replication/format/frame_file.h"
#include "replication/format/manifest.h"
#include "replication/journal/compaction.h"
#include "replication/tools/backup.h"
#include "replication/tools/dump.h"
#include "replication/tools/repair.h"
#include "tests/support/manual_clock.h"
#include "tests/support/memory_link.h"
#include "tests/support/memory_node.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

using absl::StatusCode;
using testing::HasSubstr;

class TornTailTest : public testing::Test {
 protected:
  // Record N sets keyN, in a frame of its own.
  void Write(int records) {
    for (int i = 0; i < records; ++i) {
      node_.Run({"SET", Key(node_->applied_sequence() + 1), std::string(100, 'v')});
    }
  }

  static std::string Key(uint64_t record) { return "key" + std::to_string(record) + "."; }

  // Puts zeros over `record` and the header before it.
  static void MakeHole(MemoryNode& node, uint64_t record) {
    MemoryDisk::Image image = node.disk().image();
    for (auto& [name, bytes] : image) {
      const size_t at = bytes.find(Key(record));
      if (name.starts_with("log-") && at != std::string::npos) bytes.replace(at - 30, 60, 60, '\0');
    }
    node.disk().Restore(image);
  }

  static void ExpectStartWith(MemoryNode& node, uint64_t records) {
    ASSERT_OK(node.Restart());
    EXPECT_EQ(node->applied_sequence(), records);
    EXPECT_EQ(node.Run({"DBSIZE"}), ":" + std::to_string(records));
  }

  static void ExpectRefusal(MemoryNode& node) {
    const MemoryDisk::Image before = node.disk().image();
    EXPECT_THAT(node.Restart(), IsError(StatusCode::kDataLoss, "is damaged at offset"));
    EXPECT_TRUE(node.disk().image() == before);
  }

  // As after a crash between going on in a new file and confirming that.
  void UnconfirmLastFile() {
    v1::Manifest manifest = ValueOf(ReadManifest(node_.disk()));
    manifest.mutable_log_files()->rbegin()->set_unconfirmed(true);
    ASSERT_OK(WriteManifest(node_.disk(), manifest));
  }

  ManualClock clock_;
  MemoryNode node_{clock_, kPrimary};
};

TEST_F(TornTailTest, HoleInTheFirstUnsyncedRecordEndsTheLogThereForEveryTool) {
  Write(3);
  node_.Maintain();
  Write(3);
  MakeHole(node_, 4);
  EXPECT_THAT(node_.DumpLog(), HasSubstr("bytes are an unfinished write"));
  MemoryDisk backup;
  EXPECT_EQ(ValueOf(BackUp(node_.disk(), backup)).last_sequence, 3);
  std::ostringstream out;
  EXPECT_OK(RepairLog(node_.disk(), 16, out));
  EXPECT_THAT(out.str(), HasSubstr("healthy"));
  ExpectStartWith(node_, 3);

  Write(1);
  ExpectStartWith(node_, 4);
}

TEST_F(TornTailTest, RecordsAfterAHoleAreSetAsideButAFullDiskDoesNotStopTheStart) {
  Write(6);
  MakeHole(node_, 2);
  MakeHole(node_, 5);
  const MemoryDisk::Image torn = node_.disk().image();
  ExpectStartWith(node_, 1);
  const SetAsideFiles::Summary summary = node_->journal().set_aside().Summarize();
  EXPECT_EQ(summary.records, 5);
  ASSERT_EQ(summary.paths.size(), 1);
  node_.disk().LosePower();
  const std::string name = summary.paths[0].substr(node_.disk().path().size() + 1);
  std::ostringstream out;
  ASSERT_OK(DumpLogFile(*ValueOf(node_.disk().Open(name, Disk::Mode::kRead)), out));
  EXPECT_THAT(out.str(), testing::AllOf(HasSubstr(Key(3)), HasSubstr(Key(6))));

  node_.disk().Restore(torn);
  node_.disk().FailWrites();
  ASSERT_OK(node_.Restart(kReplica, {}));
  EXPECT_EQ(node_->applied_sequence(), 1);
  EXPECT_THAT(ValueOf(node_.disk().List()), testing::Not(testing::Contains(HasSubstr("aside"))));
}

TEST_F(TornTailTest, HoleInTheLastSyncedRecordIsDamageWhetherWritesFollowedOrNot) {
  for (const int later : {0, 1}) {
    node_.disk().Restore({});
    ASSERT_OK(node_.Restart());
    Write(3);
    node_.Maintain();
    Write(later);
    MakeHole(node_, 3);
    ExpectRefusal(node_);
  }
}

TEST_F(TornTailTest, WhatAStartHasFoundCountsAsSynced) {
  Write(3);
  ExpectStartWith(node_, 3);
  MakeHole(node_, 2);
  ExpectRefusal(node_);
}

TEST_F(TornTailTest, AllOfABackupCountsAsSynced) {
  Write(3);
  MemoryNode restored(clock_, kPrimary);
  restored.disk().Restore({});
  ASSERT_OK(BackUp(node_.disk(), restored.disk()).status());
  restored.disk().LosePower();
  MakeHole(restored, 3);
  ExpectRefusal(restored);
}

TEST_F(TornTailTest, EachNodeOfAChainTellsOfItsOwnDisk) {
  MemoryNode lazy(clock_, kReplica, {}, 2);
  MemoryNode eager(clock_, kReplica, {}, 3);
  MemoryLink upper(node_, lazy);
  MemoryLink lower(lazy, eager);
  for (const int records : {0, 1, 1, 1}) {
    Write(records);
    node_.Maintain();
    ASSERT_OK(upper.CatchUp());
    ASSERT_OK(lower.CatchUp());
    eager.Maintain();
  }
  Write(1);
  ASSERT_OK(upper.CatchUp());
  ASSERT_OK(lower.CatchUp());
  upper.Cut();
  lower.Cut();
  MakeHole(lazy, 2);
  ExpectStartWith(lazy, 1);
  MakeHole(eager, 2);
  ExpectRefusal(eager);

  ASSERT_OK(upper.CatchUp());
  EXPECT_EQ(upper.resumes(), 1);
  EXPECT_TRUE(SameKeyspace(lazy.Contents(), node_.Contents()));
}

TEST_F(TornTailTest, NextFileCanSayThatTheEndOfTheOneBeforeWasSynced) {
  Write(3);
  ASSERT_OK(BeginCompaction(node_->journal()).status());
  Write(1);
  UnconfirmLastFile();
  MakeHole(node_, 3);
  ExpectRefusal(node_);
}

TEST_F(TornTailTest, HoleBeforeAnUnconfirmedFileTakesThatFileWithIt) {
  Write(3);
  // The files are put together as a crash before the first sync would leave them.
  const MemoryDisk::Image unrotated = node_.disk().image();
  ASSERT_OK(BeginCompaction(node_->journal()).status());
  UnconfirmLastFile();
  MemoryDisk::Image image = node_.disk().image();
  image[LogFileName(1)] = unrotated.at(LogFileName(1));
  node_.disk().Restore({});
  ASSERT_OK(node_.Restart());
  Write(5);
  image[LogFileName(2)] =
      FileHeading("log") +
      node_.disk().image().at(LogFileName(1)).substr(image[LogFileName(1)].size());
  node_.disk().Restore(image);
  ASSERT_THAT(node_.DumpLog(), HasSubstr(Key(5)));
  MakeHole(node_, 2);
  ExpectStartWith(node_, 1);
  Write(1);
  ExpectStartWith(node_, 2);
}

TEST_F(TornTailTest, MarkThatAFullDiskCutShortIsNotLeftInAFinishedFile) {
  Write(3);
  node_.disk().FailWrites();
  node_.Maintain();
  ASSERT_EQ(node_.disk().failures(), 1);
  EXPECT_FALSE(node_->log().failing());
  node_.disk().Mend();
  ASSERT_OK(BeginCompaction(node_->journal()).status());
  ExpectStartWith(node_, 3);
}

TEST_F(TornTailTest, AnyPagesThatAPowerCutKeepsGiveAPrefixWithAllThatWasSynced) {
  Random random(1);
  int with_holes = 0;
  for (int round = 0; round < 200; ++round) {
    SCOPED_TRACE(round);
    if (round % 10 == 0) {
      node_.disk().Restore({});
      ASSERT_OK(node_.Restart());
    }
    Write(static_cast<int>(random.Below(3)));
    node_.Maintain();
    const uint64_t synced = node_->applied_sequence();
    Write(4);
    node_.disk().LosePowerAndTear(random);
    const bool has_last =
        node_.disk().image().at(LogFileName(1)).find(Key(synced + 4)) != std::string::npos;
    ASSERT_OK(node_.Restart());
    const uint64_t kept = node_->applied_sequence();
    ASSERT_GE(kept, synced);
    ASSERT_EQ(node_.Run({"DBSIZE"}), ":" + std::to_string(kept));
    if (has_last && kept < synced + 3) ++with_holes;
  }
  EXPECT_GT(with_holes, 10);
}

}  // namespace
}  // namespace lapse
