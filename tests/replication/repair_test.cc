// Repairing a damaged log, and backing up a node while it changes.

#include "replication/tools/repair.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "replication/format/frame_file.h"
#include "replication/format/manifest.h"
#include "replication/format/record.h"
#include "replication/journal/compaction.h"
#include "replication/tools/backup.h"
#include "tests/support/manual_clock.h"
#include "tests/support/memory_link.h"
#include "tests/support/memory_node.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

using absl::StatusCode;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;
using Image = MemoryDisk::Image;

class FilesTest : public testing::Test {
 protected:
  // Each record has a frame of its own.
  void Write(int records) {
    for (int i = 0; i < records; ++i) {
      node_.Run({"SET", "key" + std::to_string(states_.size()), "value"});
      states_.push_back(node_.Contents());
    }
  }

  void Compact() {
    Compactor& compactor = node_->compactor();
    for (const uint64_t awaited = compactor.Request(); compactor.state().ended < awaited;) {
      compactor.RunSlice();
    }
    ASSERT_OK(compactor.state().last_status);
  }

  // Starts the node on `image`, and expects the data as it was after `sequence`.
  void ExpectStartAt(const Image& image, uint64_t sequence) {
    disk_.Restore(image);
    ASSERT_OK(node_.Restart());
    EXPECT_EQ(node_->applied_sequence(), sequence);
    EXPECT_TRUE(SameKeyspace(node_.Contents(), states_.at(sequence)));
  }

  ManualClock clock_;
  MemoryNode node_{clock_, kPrimary};
  MemoryDisk& disk_ = node_.disk();
  std::vector<Keyspace> states_{1};  // By sequence.
};

class RepairTest : public FilesTest {
 protected:
  // Records 1 to 3 are in log 1 and 4 to 8 in log 2. The snapshot is of sequence 5, or else
  // empty up to a middle hash at 5 and copied from there at 6.
  void WriteLogAroundSnapshot(bool spans_a_record = false) {
    ASSERT_OK(node_->journal().KeepBacklog());
    Write(3);
    Compaction compaction = ValueOf(BeginCompaction(node_->journal()));
    Write(spans_a_record ? 3 : 2);
    ByteBuffer frames;
    if (spans_a_record) {
      EndFrame({.kind = FrameKind::kChunkEnd, .sequence = 5}, BeginFrame(frames), frames);
    }
    const size_t offset = BeginFrame(frames);
    for (const auto& [name, value] : states_.back()) {
      EncodeRecord({{.effect = Effect::kPut, .key = name.second, .value = value.bytes}}, frames);
    }
    EndFrame({.kind = FrameKind::kChunkEnd, .sequence = states_.size() - 1, .detail = UINT64_MAX},
             offset, frames);
    SealFrames(0, frames);
    ASSERT_OK(compaction.file.Append(frames.view()));
    ASSERT_OK(FinishCompaction(node_->journal(), compaction, 5));
    Write(spans_a_record ? 2 : 3);
    node_.Maintain();
  }

  static void Damage(Image& image, int record) {
    std::string& log = image.at(LogFileName(record <= 3 ? 1 : 2));
    log.at(log.find("key" + std::to_string(record))) ^= 1;
  }

  std::string Repair(const Image& image) {
    disk_.Restore(image);
    std::ostringstream out;
    EXPECT_OK(RepairLog(disk_, 16, out));
    disk_.LosePower();
    return out.str();
  }

  void ExpectRefusal(const Image& image, StatusCode code, const std::string& text) {
    disk_.Restore(image);
    std::ostringstream out;
    EXPECT_THAT(RepairLog(disk_, 16, out), IsError(code, text));
    EXPECT_THAT(node_.Restart().ToString(), Not(StartsWith("OK")));
    EXPECT_TRUE(disk_.image() == image);
  }
};

TEST_F(RepairTest, HealthyFilesAreLeftAloneEvenWithATornTail) {
  WriteLogAroundSnapshot();
  Image image = disk_.image();
  for (const char* tail : {"", "LOG_ half"}) {
    image[LogFileName(2)] += tail;
    EXPECT_THAT(Repair(image), HasSubstr("healthy"));
    EXPECT_TRUE(disk_.image() == image);
  }
}

TEST_F(RepairTest, DamageAtAnyByteCostsOnlyTheRecordsFromThereThatTheSnapshotLacks) {
  WriteLogAroundSnapshot();
  const Image whole = disk_.image();
  const size_t heading = FileHeading("log").size();
  const size_t mark = sizeof(FrameHeader);
  const size_t frame = (whole.at(LogFileName(2)).size() - heading - mark) / 5;
  for (const int number : {1, 2}) {
    const std::string name = LogFileName(number);
    // Damage in the mark that ends the log is a torn tail.
    for (size_t at = 0; at < whole.at(name).size() - (number == 2 ? mark : 0); ++at) {
      SCOPED_TRACE(name + " at " + std::to_string(at));
      Image damaged = whole;
      damaged[name][at] ^= 0x40;
      disk_.Restore(damaged);
      EXPECT_THAT(node_.Restart().ToString(), AllOf(HasSubstr(name + " is damaged at offset"),
                                                    HasSubstr("--repair-log /memory")));
      const size_t record = at < heading ? 0 : 3 * number - 2 + (at - heading) / frame;
      const std::string dropped =
          record == 8 ? "record 8." : "records " + std::to_string(record) + " to 8.";
      EXPECT_THAT(Repair(damaged),
                  HasSubstr(record <= 5 ? "No data was lost" : "Dropped " + dropped));
      ExpectStartAt(disk_.image(), record <= 5 ? 8 : record - 1);
      EXPECT_EQ(disk_.image().at(name + ".before-repair-1"), damaged[name]);
    }
  }
}

TEST_F(RepairTest, MissingLogFileIsDropped) {
  WriteLogAroundSnapshot();
  const Image whole = disk_.image();
  Image image = whole;
  image.erase(LogFileName(1));
  disk_.Restore(image);
  EXPECT_THAT(node_.Restart().ToString(), AllOf(HasSubstr("log-1"), HasSubstr("--repair-log")));
  EXPECT_THAT(Repair(image), HasSubstr("Dropped records 1 to 3 from the backlog"));
  ExpectStartAt(disk_.image(), 8);

  image = whole;
  image.erase(LogFileName(2));
  EXPECT_THAT(Repair(image), HasSubstr("Dropped any records after 5"));
  ExpectStartAt(disk_.image(), 5);
}

TEST_F(RepairTest, IntactFrameThatDoesNotFitTheDataIsNamedAndDropped) {
  Write(2);
  ByteBuffer frame;
  BeginFrame(frame);
  EncodeRecord({{.effect = Effect::kDelete, .key = "absent"}}, frame);
  EndFrame({.kind = FrameKind::kLog, .records = 1, .sequence = 2}, 0, frame);
  SealFrames(0, frame);
  Image image = disk_.image();
  const std::string place = "log-1.lapse at offset " + std::to_string(image[LogFileName(1)].size());
  image[LogFileName(1)] += frame.view();
  disk_.Restore(image);
  EXPECT_THAT(node_.Restart(), IsError(StatusCode::kDataLoss, place));
  EXPECT_THAT(Repair(image), AllOf(HasSubstr("Dropped record 3."), HasSubstr("\"absent\"")));
  ExpectStartAt(disk_.image(), 2);
}

TEST_F(RepairTest, WhatItCannotMendItLeavesAsItIs) {
  WriteLogAroundSnapshot(/*spans_a_record=*/true);
  const Image whole = disk_.image();
  for (const std::string& name : {SnapshotFileName(3), std::string(kManifestName)}) {
    Image image = whole;
    image.at(name).back() ^= 1;
    ExpectRefusal(image, StatusCode::kDataLoss, kRemedyForLostFiles);
    image.erase(name);
    ExpectRefusal(image, name == kManifestName ? StatusCode::kDataLoss : StatusCode::kNotFound,
                  kRemedyForLostFiles);
  }
  Image image = whole;
  Damage(image, 6);
  ExpectRefusal(image, StatusCode::kDataLoss, "without record 6 of the log");
  for (const auto& [name, bytes] : whole) {
    image = whole;
    Damage(image, 1);
    image[name].insert(bytes.find('\n'), "0");
    ExpectRefusal(image, StatusCode::kFailedPrecondition, name + " has format version 20");
  }
}

TEST_F(RepairTest, RepairThatIsCutShortAtAnyStepCanBeRunAgain) {
  WriteLogAroundSnapshot();
  Image damaged = disk_.image();
  Damage(damaged, 2);
  Damage(damaged, 7);
  for (size_t steps = 0, failures = SIZE_MAX; failures != disk_.failures(); ++steps) {
    SCOPED_TRACE(steps);
    failures = disk_.failures();
    disk_.Restore(damaged);
    disk_.FailAfter(steps);
    std::ostringstream out;
    RepairLog(disk_, 16, out).IgnoreError();
    disk_.Mend();
    disk_.LosePower();
    Repair(disk_.image());
    ExpectStartAt(disk_.image(), 6);
    EXPECT_THAT(disk_.image(), testing::Contains(testing::Pair(HasSubstr("before-repair"),
                                                               damaged[LogFileName(2)])));
  }
}

TEST_F(RepairTest, RepairOnAFullDiskLeavesNoCopyThatIsCutShort) {
  Write(3);
  node_.Maintain();
  Image damaged = disk_.image();
  Damage(damaged, 2);
  disk_.Restore(damaged);
  disk_.FailWrites();
  std::ostringstream out;
  EXPECT_THAT(RepairLog(disk_, 16, out), IsError(StatusCode::kResourceExhausted, "before-repair"));
  EXPECT_TRUE(disk_.image() == damaged);
}

TEST_F(RepairTest, RepairedPrimaryIsNotMistakenForOneThatHasTheDroppedRecords) {
  Write(3);
  ASSERT_OK(node_.Restart());  // The damage will be before this epoch, and that token.
  Write(1);
  node_.Maintain();
  const std::string token = node_.Run({"LAPSE.POSITION"});
  MemoryNode replica(clock_, kReplica);
  ASSERT_OK(MemoryLink(node_, replica).CatchUp());
  Image image = disk_.image();
  Damage(image, 2);
  Repair(image);
  ExpectStartAt(disk_.image(), 1);
  for (int i = 0; i < 5; ++i) node_.Run({"INCR", "other"});

  MemoryLink link(node_, replica);
  ASSERT_OK(link.CatchUp());
  EXPECT_EQ(link.full_syncs(), 1);
  EXPECT_TRUE(SameKeyspace(replica.Contents(), node_.Contents()));
  ASSERT_EQ(node_.Run({"LAPSE.AFTER", token}), "+OK");
  EXPECT_THAT(node_.Run({"GET", "key4"}), StartsWith("-LOST"));
}

TEST_F(RepairTest, RepairedReplicaFetchesTheDroppedRecordsAgain) {
  MemoryNode replica(clock_, kReplica);
  ASSERT_OK(MemoryLink(node_, replica).CatchUp());
  Write(3);
  ASSERT_OK(MemoryLink(node_, replica).CatchUp());
  replica.Maintain();
  Image image = replica.disk().image();
  Damage(image, 2);
  replica.disk().Restore(image);
  std::ostringstream out;
  ASSERT_OK(RepairLog(replica.disk(), 16, out));
  ASSERT_OK(replica.Restart());
  EXPECT_EQ(replica->applied_sequence(), 1);

  MemoryLink link(node_, replica);
  ASSERT_OK(link.CatchUp());
  EXPECT_EQ(link.resumes(), 1);
  EXPECT_TRUE(SameKeyspace(replica.Contents(), node_.Contents()));
}

// Lets something happen before one of the calls of Open().
class InterruptedDisk final : public Disk {
 public:
  InterruptedDisk(Disk& disk, int opens_before, std::function<void()> interruption)
      : disk_(disk), opens_before_(opens_before), interruption_(std::move(interruption)) {}

  absl::StatusOr<std::unique_ptr<File>> Open(const std::string& name, Mode mode) override {
    if (opens_before_-- == 0) interruption_();
    return disk_.Open(name, mode);
  }
  const std::string& path() const override { return disk_.path(); }
  absl::StatusOr<std::vector<std::string>> List() override { return disk_.List(); }

  absl::Status Lock() override { return Refusal(); }
  absl::StatusOr<std::unique_ptr<File>> CreateUnnamed() override { return Refusal(); }
  absl::Status Rename(const std::string&, const std::string&) override { return Refusal(); }
  absl::Status Remove(const std::string&) override { return Refusal(); }
  absl::Status Sync() override { return Refusal(); }

 private:
  static absl::Status Refusal() { return absl::PermissionDeniedError("it is only for reading"); }

  Disk& disk_;
  int opens_before_;
  std::function<void()> interruption_;
};

using BackupTest = FilesTest;

TEST_F(BackupTest, CompactionOrANewEpochAtAnyStepLeavesATrueCopy) {
  Compact();
  for (const bool compacts : {true, false}) {
    // It opens the manifest, the snapshot, the log and the manifest again.
    for (int opens = 0; opens < 4; ++opens) {
      SCOPED_TRACE(opens);
      Write(2);
      const uint64_t acknowledged = node_->applied_sequence();
      InterruptedDisk source(disk_, opens, [&] {
        compacts ? Compact() : node_.Restart().IgnoreError();
        Write(1);
      });
      MemoryNode restored(clock_, kReplica);
      restored.disk().Restore({});
      const Backup backup = ValueOf(BackUp(source, restored.disk()));
      restored.disk().LosePower();
      ASSERT_OK(restored.Restart());
      EXPECT_GE(backup.last_sequence, acknowledged);
      EXPECT_TRUE(SameKeyspace(restored.Contents(), states_.at(backup.last_sequence)));
      EXPECT_EQ(node_->journal().lineage().FitOf(restored->Header().position()), Lineage::Fit::kOn);
    }
  }
}

TEST_F(BackupTest, FailureLeavesNothingAndDataIsNeverOverwritten) {
  Write(1);
  Compact();
  Write(2);
  node_.Maintain();
  MemoryDisk target;
  target.FailWrites();
  EXPECT_THAT(BackUp(disk_, target).status(), IsError(StatusCode::kResourceExhausted));
  EXPECT_TRUE(target.image().empty());
  target.Mend();

  const Image whole = disk_.image();
  for (const std::string& name : {LogFileName(2), SnapshotFileName(3)}) {
    Image image = whole;
    image.at(name).at(30) ^= 1;
    disk_.Restore(image);
    EXPECT_THAT(BackUp(disk_, target).status(), IsError(StatusCode::kDataLoss, name));
    image.erase(name);
    disk_.Restore(image);
    EXPECT_THAT(BackUp(disk_, target).status(), IsError(StatusCode::kNotFound, name));
    EXPECT_TRUE(target.image().empty());
  }

  disk_.Restore(whole);
  for (const auto& file : whole) {
    target.Restore({file});
    EXPECT_THAT(BackUp(disk_, target).status(), IsError(StatusCode::kAlreadyExists));
    EXPECT_TRUE(target.image() == Image{file});
  }
}

}  // namespace
}  // namespace lapse
