// What a node keeps on its disk, and what it does when the disk fails.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "client/lab/os/temp_dir.h"
#include "replication/format/frame_file.h"
#include "replication/format/manifest.h"
#include "tests/support/manual_clock.h"
#include "tests/support/memory_link.h"
#include "tests/support/memory_node.h"
#include "tests/support/random_command.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

using absl::StatusCode;
using testing::HasSubstr;
using testing::StartsWith;

constexpr size_t kSyncMarkBytes = sizeof(FrameHeader);

class JournalTest : public testing::Test {
 protected:
  // The log's size and the data, at a boundary between frames.
  struct Stage {
    size_t log_bytes;
    Keyspace contents;
  };

  // Writes a frame for each command. The first stage is the empty log.
  std::vector<Stage> WriteStages() {
    std::vector<Stage> stages = {{LogBytes().size(), {}}};
    for (const Words& command : std::vector<Words>{{"SET", "a", "1"},
                                                   {"MSET", "b", "2", "c", "3"},
                                                   {"APPEND", "a", "LOG_ is only a word here"},
                                                   {"DEL", "b", "c"}}) {
      node_.Run(command);
      stages.push_back({LogBytes().size(), node_.Contents()});
    }
    return stages;
  }

  std::string LogBytes() { return disk_.image().at(log_name_); }

  absl::Status RestartFrom(const MemoryDisk::Image& image) {
    disk_.Restore(image);
    return node_.Restart();
  }

  void ExpectRefusal(const MemoryDisk::Image& image, StatusCode code, const std::string& text) {
    EXPECT_THAT(RestartFrom(image), IsError(code, text));
    EXPECT_TRUE(disk_.image() == image) << "a start that failed changed the files";
  }

  ManualClock clock_;
  MemoryNode node_{clock_, kPrimary};
  MemoryDisk& disk_ = node_.disk();
  const std::string log_name_ = LogFileName(1);
};

TEST_F(JournalTest, RestartRestoresTheDataAndBeginsANewEpoch) {
  Random random(1);
  for (uint64_t epoch = 1; epoch <= 3; ++epoch) {
    for (int i = 0; i < 1'000; ++i) {
      node_.Run(RandomCommand(random));
      clock_.Advance(absl::Milliseconds(1));
    }
    const Keyspace before = node_.Contents();
    const uint64_t sequence = node_->applied_sequence();
    ASSERT_OK(node_.Restart());
    ASSERT_TRUE(SameKeyspace(node_.Contents(), before));
    EXPECT_EQ(node_->Header().position().sequence(), sequence);
    EXPECT_EQ(node_->Header().position().epoch_number(), epoch + 1);
  }
}

TEST_F(JournalTest, NothingExpiresDuringReplaySinceALaterRecordMayExtendIt) {
  node_.Run({"SET", "extended", "1", "PX", "10"});
  node_.Run({"SET", "due", "1", "PX", "10"});
  node_.Run({"APPEND", "extended", "2"});
  node_.Run({"PERSIST", "extended"});
  clock_.Advance(absl::Hours(1));
  ASSERT_OK(node_.Restart());
  EXPECT_EQ(node_.Run({"MGET", "extended", "due"}), "*2 12 (nil)");
  EXPECT_THAT(node_.DumpLog(), HasSubstr(R"(DEL db=0 "due" reason=expired)"));
}

TEST_F(JournalTest, DumpShowsEachRecordWithItsGroupAndEachDelWithItsReason) {
  node_.Run({"MSET", "a", "1", "b", "2"});
  node_.Run({"PEXPIRE", "a", "5"});
  clock_.Advance(absl::Milliseconds(6));
  node_.ExpireDueKeys();
  node_.Run({"DEL", "b", "missing"});
  const std::string dump = node_.DumpLog();
  EXPECT_THAT(dump, StartsWith("# Epoch 1 ("));
  EXPECT_EQ(dump.substr(dump.find('\n') + 1), R"(1 2030-01-01T00:00:00.000Z SET db=0 "a" "1"
2 2030-01-01T00:00:00.000Z + SET db=0 "b" "2"
3 2030-01-01T00:00:00.000Z EXPIRE db=0 "a" deadline=2030-01-01T00:00:00.005Z
4 2030-01-01T00:00:00.006Z DEL db=0 "a" reason=expired deadline=2030-01-01T00:00:00.005Z
5 2030-01-01T00:00:00.006Z DEL db=0 "b" reason=client
)");
}

TEST_F(JournalTest, LogCutAtAnyByteKeepsItsWholeFramesAndCanGoOn) {
  const std::vector<Stage> stages = WriteStages();
  const MemoryDisk::Image whole = disk_.image();
  auto stage = stages.begin();
  for (size_t size = stage->log_bytes; size < stages.back().log_bytes; ++size) {
    SCOPED_TRACE(size);
    if (size == std::next(stage)->log_bytes) ++stage;
    MemoryDisk::Image cut = whole;
    cut[log_name_].resize(size);
    ASSERT_OK(RestartFrom(cut));
    ASSERT_TRUE(SameKeyspace(node_.Contents(), stage->contents));
    ASSERT_EQ(LogBytes().size(), stage->log_bytes + kSyncMarkBytes);

    node_.Run({"SET", "later", "1"});
    ASSERT_OK(node_.Restart());
    ASSERT_EQ(node_.Run({"GET", "later"}), "1");
  }
}

TEST_F(JournalTest, ZerosAfterTheLastFrameAreATornTail) {
  const std::vector<Stage> stages = WriteStages();
  MemoryDisk::Image image = disk_.image();
  image[log_name_].append(300'000, '\0');
  ASSERT_OK(RestartFrom(image));
  EXPECT_TRUE(SameKeyspace(node_.Contents(), stages.back().contents));
  EXPECT_EQ(LogBytes().size(), stages.back().log_bytes + kSyncMarkBytes);
}

TEST_F(JournalTest, TornValueThatHoldsFramesIsStillATornTail) {
  const std::vector<Stage> stages = WriteStages();
  node_.Run({"SET", "copy", LogBytes()});
  MemoryDisk::Image image = disk_.image();
  image[log_name_].pop_back();
  ASSERT_OK(RestartFrom(image));
  EXPECT_TRUE(SameKeyspace(node_.Contents(), stages.back().contents));
}

TEST_F(JournalTest, DamageAtAnySyncedByteIsRefusedWithFileAndOffset) {
  const std::vector<Stage> stages = WriteStages();
  node_.Maintain();
  const MemoryDisk::Image whole = disk_.image();
  size_t frame_offset = 0;
  auto next = stages.begin();
  for (size_t at = 0; at < stages.back().log_bytes; ++at) {
    SCOPED_TRACE(at);
    if (at == next->log_bytes) frame_offset = next++->log_bytes;
    MemoryDisk::Image damaged = whole;
    damaged[log_name_][at] ^= 0x40;
    ExpectRefusal(damaged, StatusCode::kDataLoss,
                  "/memory/log-1.lapse is damaged at offset " + std::to_string(frame_offset) + ":");
  }
}

TEST_F(JournalTest, FrameThatIsMissingFromTheMiddleIsRefused) {
  const std::vector<Stage> stages = WriteStages();
  MemoryDisk::Image image = disk_.image();
  image[log_name_].erase(stages[1].log_bytes, stages[2].log_bytes - stages[1].log_bytes);
  ExpectRefusal(image, StatusCode::kDataLoss, "record 2 should come next");
}

TEST_F(JournalTest, MissingDamagedOrNewerFilesAreRefusedByName) {
  WriteStages();
  const MemoryDisk::Image whole = disk_.image();
  for (const auto& [name, bytes] : whole) {
    MemoryDisk::Image image = whole;
    image.erase(name);
    ExpectRefusal(image, name == log_name_ ? StatusCode::kNotFound : StatusCode::kDataLoss, name);
    image[name] = "";
    ExpectRefusal(image, StatusCode::kDataLoss, name + " is damaged at offset 0");
    image[name] = bytes;
    image[name].insert(bytes.find('\n'), "00");
    ExpectRefusal(image, StatusCode::kFailedPrecondition, name + " has format version");
  }
  for (size_t at = 0; at < whole.at("manifest.lapse").size(); ++at) {
    MemoryDisk::Image image = whole;
    image["manifest.lapse"][at] ^= 0x40;
    ExpectRefusal(image, StatusCode::kDataLoss, "manifest.lapse is damaged");
  }
}

TEST_F(JournalTest, SnapshotThatIsCutOrDamagedIsRefusedByName) {
  WriteStages();
  MemoryNode replica(clock_, kReplica);
  ASSERT_OK(MemoryLink(node_, replica).CatchUp());
  const MemoryDisk::Image whole = replica.disk().image();
  const std::string name = SnapshotFileName(1);
  for (size_t at = 0; at < whole.at(name).size(); ++at) {
    SCOPED_TRACE(at);
    MemoryDisk::Image image = whole;
    image[name][at] ^= 0x40;
    ExpectRefusal(image, StatusCode::kDataLoss, name + " is damaged");
    image[name].resize(at);
    ExpectRefusal(image, StatusCode::kDataLoss, name + " is damaged");
  }
}

TEST_F(JournalTest, LogThatUsesADatabaseBeyondTheOptionIsRefused) {
  node_.Run({"SELECT", "9"});
  node_.Run({"SET", "key", "1"});
  EXPECT_THAT(node_.Restart(kPrimary, {"--databases", "4"}),
              IsError(StatusCode::kFailedPrecondition, "uses database 9, but 'databases' is 4"));
}

TEST_F(JournalTest, StartRemovesItsOwnStrayFilesAndNoOthers) {
  MemoryDisk::Image image = disk_.image();
  for (const char* name : {"log-7.lapse", "snapshot-7.lapse", "log-7.txt", "log-07.lapse"}) {
    image[name] = "stray";
  }
  ASSERT_OK(RestartFrom(image));
  EXPECT_THAT(ValueOf(disk_.List()), testing::UnorderedElementsAre("manifest.lapse", log_name_,
                                                                   "log-7.txt", "log-07.lapse"));
}

TEST_F(JournalTest, FailedWriteStopsNewWritesAndIsRetriedUntilItSucceeds) {
  disk_.FailWrites();
  node_.Run({"SET", "a", std::string(1'000, 'a')});
  EXPECT_FALSE(node_->log().HasCommitted(1));
  EXPECT_EQ(node_->log().files().end().sequence, 0) << "a replica could be sent half a frame";
  node_.Maintain();
  EXPECT_THAT(node_.Run({"SET", "b", "refused"}),
              testing::AllOf(StartsWith("-MISCONF"), HasSubstr("log-1.lapse: No space left")));
  EXPECT_EQ(node_.Run({"STRLEN", "a"}), ":1000");

  disk_.Mend();
  node_.Maintain();
  EXPECT_TRUE(node_->log().HasCommitted(1));
  EXPECT_EQ(node_.Run({"SET", "c", "taken"}), "+OK");
  const Keyspace before = node_.Contents();
  ASSERT_OK(node_.Restart());
  EXPECT_EQ(before.size(), 2);
  EXPECT_TRUE(SameKeyspace(node_.Contents(), before));
}

TEST_F(JournalTest, PrimaryThatCannotLogHidesDueKeysAndExpiresThemOnceItCan) {
  node_.Run({"SET", "due", "1", "PX", "10"});
  disk_.FailWrites();
  node_.Run({"SET", "other", "1"});
  node_.Maintain();
  clock_.Advance(absl::Seconds(1));
  node_.ExpireDueKeys();
  EXPECT_EQ(node_.Run({"GET", "due"}), "(nil)");
  EXPECT_EQ(node_->log().last_sequence(), 2);

  disk_.Mend();
  node_.Maintain();
  node_.ExpireDueKeys();
  EXPECT_THAT(node_.DumpLog(), HasSubstr(R"(DEL db=0 "due" reason=expired)"));
}

TEST_F(JournalTest, RestartEndsTheRefusalOfWritesAfterAFailedSync) {
  node_.Run({"SET", "key", "1"});
  disk_.FailSyncs();
  node_.Maintain();
  disk_.Mend();
  node_.Maintain();
  EXPECT_THAT(node_.Run({"SET", "key", "2"}), StartsWith("-MISCONF"));
  ASSERT_OK(node_.Restart());
  EXPECT_EQ(node_.Run({"INCR", "key"}), ":2");
}

TEST_F(JournalTest, AppendfsyncDecidesWhatAPowerCutLoses) {
  for (const auto& [policy, kept] :
       {std::pair{"always", "*2 1 1"}, {"everysec", "*2 1 (nil)"}, {"no", "*2 (nil) (nil)"}}) {
    MemoryNode node(clock_, kPrimary, {"--appendfsync", policy});
    node.Run({"SET", "earlier", "1"});
    node.Maintain();
    node.Run({"SET", "latest", "1"});
    // Under `always` the reply waits for this.
    if (node->log().commits_on_sync()) node.Maintain();
    node.disk().LosePower();
    ASSERT_OK(node.Restart());
    EXPECT_EQ(node.Run({"MGET", "earlier", "latest"}), kept) << policy;
  }
}

TEST_F(JournalTest, StartThatFailsAtAnyStepLeavesFilesThatTheNextCanUse) {
  const MemoryDisk::Image empty;
  const Keyspace contents = WriteStages().back().contents;
  MemoryDisk::Image torn = disk_.image();
  torn[log_name_] += "torn";
  for (const MemoryDisk::Image& image : {empty, torn}) {
    for (const bool loses_power : {false, true}) {
      int starts_without_mark = 0;
      bool failed = true;
      for (size_t steps = 0; failed; ++steps) {
        SCOPED_TRACE(steps);
        const size_t failures = disk_.failures();
        disk_.FailAfter(steps);
        const bool started = RestartFrom(image).ok();
        failed = disk_.failures() > failures;
        ASSERT_TRUE(started || failed);
        // All that a start can do without is the sync mark.
        starts_without_mark += started && failed ? 1 : 0;
        ASSERT_LE(starts_without_mark, 1);
        disk_.Mend();
        if (loses_power) disk_.LosePower();
        ASSERT_OK(node_.Restart());
        ASSERT_TRUE(SameKeyspace(node_.Contents(), image.empty() ? Keyspace() : contents));
      }
    }
  }
}

TEST_F(JournalTest, NodeWithoutAppendonlyNamesNoFileAndStartsEmpty) {
  MemoryNode node(clock_, kPrimary, {"--appendonly", "no"});
  EXPECT_EQ(node.Run({"SET", "key", "1"}), "+OK");
  EXPECT_THAT(node.disk().image(), testing::IsEmpty());
  ASSERT_OK(node.Restart());
  EXPECT_EQ(node.Run({"DBSIZE"}), ":0");
}

// The tests above are only as true as MemoryDisk is like a directory.
TEST(DiskTest, DirectoryAndMemoryDiskBehaveAlike) {
  const lab::TempDir dir = ValueOf(lab::TempDir::Create());
  const std::unique_ptr<Disk> directory = ValueOf(OpenDirectory(dir.path()));
  MemoryDisk memory;
  for (Disk* disk : {directory.get(), static_cast<Disk*>(&memory)}) {
    SCOPED_TRACE(disk->path());
    EXPECT_THAT(disk->Open("a", Disk::Mode::kWrite).status(), IsError(StatusCode::kNotFound, "/a"));
    const std::unique_ptr<File> file = ValueOf(disk->Open("a", Disk::Mode::kReplace));
    const std::unique_ptr<File> unnamed = ValueOf(disk->CreateUnnamed());
    ASSERT_OK(file->WriteAt(0, "0123456789"));
    ASSERT_OK(file->Truncate(4));
    ASSERT_OK(file->WriteAt(3, "xy"));
    ASSERT_OK(disk->Rename("a", "b"));
    EXPECT_THAT(ValueOf(disk->List()), testing::ElementsAre("b"));
    ASSERT_OK(disk->Remove("b"));
    std::string bytes(ValueOf(file->Size()), '?');
    EXPECT_OK(file->ReadAt(0, bytes));
    EXPECT_EQ(bytes, "012xy");
    EXPECT_THAT(file->ReadAt(1, bytes), IsError(StatusCode::kDataLoss, "ends at offset 5"));
  }
}

TEST(DiskTest, DirectoryIsLockedByOneNodeAtATime) {
  const lab::TempDir dir = ValueOf(lab::TempDir::Create());
  std::unique_ptr<Disk> first = ValueOf(OpenDirectory(dir.path()));
  const std::unique_ptr<Disk> second = ValueOf(OpenDirectory(dir.path()));
  ASSERT_OK(first->Lock());
  EXPECT_THAT(second->Lock(), IsError(StatusCode::kFailedPrecondition, "in use by another lapsed"));
  first.reset();
  EXPECT_OK(second->Lock());
}

}  // namespace
}  // namespace lapse
