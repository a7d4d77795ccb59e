// A node that drops records for a full sync first sets them aside.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <optional>
#include <sstream>
#include <string>

#include "absl/strings/str_cat.h"
#include "replication/tools/backup.h"
#include "replication/tools/dump.h"
#include "tests/support/manual_clock.h"
#include "tests/support/memory_link.h"
#include "tests/support/memory_node.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;

class SetAsideTest : public testing::Test {
 protected:
  static void Follow(MemoryNode& node) {
    ASSERT_OK(node->roles().Change(PrimaryAddress{"primary.invalid", 7379}));
  }

  static void Compact(MemoryNode& node) {
    for (const uint64_t awaited = node->compactor().Request();
         node->compactor().state().ended < awaited;) {
      node->compactor().RunSlice();
    }
    ASSERT_OK(node->compactor().state().last_status);
  }

  // The winner gets "shared", and is promoted.
  void Split() {
    old_.Run({"SET", "shared", "value"});
    ASSERT_OK(MemoryLink(old_, winner_).CatchUp());
    ASSERT_OK(winner_->roles().Change(std::nullopt));
  }

  absl::Status Rejoin() {
    Follow(old_);
    return MemoryLink(winner_, old_).CatchUp();
  }

  // Leaves `replica` loading, with its old files in force.
  static void BeginFullSync(MemoryNode& primary, MemoryNode& replica) {
    MemoryLink link(primary, replica);
    ASSERT_OK(link.Connect());
    ASSERT_OK(link.Deliver().status());
    ASSERT_TRUE(replica->loading());
  }

  static SetAsideFiles::Summary SummaryOf(MemoryNode& node) {
    return node->journal().set_aside().Summarize();
  }

  static std::unique_ptr<File> OpenPath(MemoryNode& node, const std::string& path) {
    return ValueOf(node.disk().Open(path.substr(path.rfind('/') + 1), Disk::Mode::kRead));
  }

  static std::string Dump(MemoryNode& node) {
    std::ostringstream out;
    for (const std::string& path : SummaryOf(node).paths) {
      EXPECT_OK(DumpLogFile(*OpenPath(node, path), out));
    }
    return out.str();
  }

  // What a node holds that starts from the first file that `old_` has set aside.
  Keyspace Restored() {
    MemoryNode restored(clock_, kPrimary, {}, 9);
    restored.disk().Restore({});
    EXPECT_OK(Restore(*OpenPath(old_, SummaryOf(old_).paths.at(0)), restored.disk(), 1, 2));
    EXPECT_OK(restored.Restart());
    return restored.Contents();
  }

  ManualClock clock_;
  MemoryNode old_{clock_, kPrimary, {"--repl-backlog-size", "1kb"}};
  MemoryNode winner_{clock_, kReplica};
};

TEST_F(SetAsideTest, NodeThatIsNotAheadSetsNothingAside) {
  Split();
  ASSERT_OK(Rejoin());
  EXPECT_THAT(SummaryOf(old_).paths, IsEmpty());
  EXPECT_EQ(SummaryOf(old_).records, 0);
}

TEST_F(SetAsideTest, FileHasJustWhatTheWinnerLacksAndIsReportedUntilItIsRemoved) {
  Split();
  old_.Run({"SET", "lost", "value"});
  old_.Run({"SET", "gone", "value"});
  ASSERT_OK(Rejoin());
  EXPECT_EQ(old_.Contents(), winner_.Contents());
  EXPECT_EQ(SummaryOf(old_).records, 2);

  old_.disk().LosePower();
  ASSERT_OK(old_.Restart());
  EXPECT_THAT(Dump(old_), AllOf(Not(HasSubstr("shared")), HasSubstr("lost"), HasSubstr("gone")));
  const SetAsideFiles::Summary summary = SummaryOf(old_);
  ASSERT_THAT(summary.paths, SizeIs(1));
  EXPECT_EQ(summary.bytes, ValueOf(OpenPath(old_, summary.paths[0])->Size()));
  MemoryDisk target;
  EXPECT_THAT(Restore(*OpenPath(old_, summary.paths[0]), target, 1, 2),
              IsError(absl::StatusCode::kFailedPrecondition, "not a node's whole data"));

  ASSERT_OK(old_.disk().Remove(summary.paths[0].substr(old_.disk().path().size() + 1)));
  EXPECT_THAT(SummaryOf(old_).paths, IsEmpty());
}

TEST_F(SetAsideTest, NodeThatCannotSetAsideKeepsItsData) {
  Split();
  old_.Run({"SET", "lost", "value"});
  Follow(old_);
  old_.disk().FailWrites();
  EXPECT_THAT(MemoryLink(winner_, old_).CatchUp(),
              IsError(absl::StatusCode::kResourceExhausted, "cannot set aside"));
  EXPECT_EQ(old_.Run({"GET", "lost"}), "value");
  old_.disk().Mend();
  ASSERT_OK(MemoryLink(winner_, old_).CatchUp());
  EXPECT_THAT(Dump(old_), HasSubstr("lost"));
}

TEST_F(SetAsideTest, EveryKeyIsKeptIfTheLogNoLongerReachesTheRecords) {
  Split();
  old_.Run({"SET", "early", "value", "EX", "1000"});
  old_.Run({"HSET", "hash", "field", "value"});
  for (int i = 0; i < 3; ++i) {
    old_.Run({"SET", absl::StrCat("large", i), std::string(600'000, 'x')});
    Compact(old_);
  }
  old_.Run({"SET", "late", "value"});
  ASSERT_GT(old_->log().files().start().sequence, 3);
  const Keyspace before = old_.Contents();
  ASSERT_OK(Rejoin());
  EXPECT_EQ(old_.Contents(), winner_.Contents());
  EXPECT_THAT(Dump(old_), AllOf(HasSubstr("early"), HasSubstr("late")));
  EXPECT_EQ(SummaryOf(old_).records, 6);
  EXPECT_EQ(Restored(), before);
}

TEST_F(SetAsideTest, DataThatAnUnrelatedPrimaryReplacesCanBeRestored) {
  ASSERT_OK(winner_->roles().Change(std::nullopt));
  old_.Run({"SET", "key", "value"});
  old_.Run({"RPUSH", "list", "a", "b"});
  const Keyspace before = old_.Contents();
  ASSERT_OK(Rejoin());
  EXPECT_THAT(old_.Contents(), IsEmpty());
  EXPECT_EQ(Restored(), before);
}

TEST_F(SetAsideTest, NodeThatMissedTheElectionDuringAFullSyncSetsAsideWhatItsFilesHold) {
  MemoryNode late(clock_, kReplica, {}, 3);
  Split();
  ASSERT_OK(MemoryLink(old_, late).CatchUp());
  old_.Run({"SET", "lost", "value"});
  ASSERT_OK(MemoryLink(old_, late).CatchUp());
  for (int i = 0; i < 3; ++i) {
    old_.Run({"SET", "large", std::string(600'000, 'x')});
    Compact(old_);
  }
  BeginFullSync(old_, late);
  EXPECT_THAT(SummaryOf(late).paths, IsEmpty());

  ASSERT_OK(MemoryLink(winner_, late).CatchUp());
  EXPECT_EQ(late.Contents(), winner_.Contents());
  EXPECT_THAT(Dump(late), AllOf(Not(HasSubstr("shared")), HasSubstr("lost")));
}

TEST_F(SetAsideTest, SyncThatIsCutShortCountsOnceAndNeverShortensTheFile) {
  MemoryNode better(clock_, kReplica, {}, 3);
  Split();
  old_.Run({"SET", "second", "value"});
  ASSERT_OK(MemoryLink(old_, better).CatchUp());
  ASSERT_OK(better->roles().Change(std::nullopt));
  old_.Run({"SET", "third", "value"});
  Follow(old_);
  BeginFullSync(better, old_);
  EXPECT_THAT(Dump(old_), AllOf(Not(HasSubstr("second")), HasSubstr("third")));
  BeginFullSync(winner_, old_);
  BeginFullSync(winner_, old_);
  EXPECT_EQ(SummaryOf(old_).records, 2);

  ASSERT_OK(old_.Restart(kReplica, {}));
  ASSERT_OK(MemoryLink(better, old_).CatchUp());
  EXPECT_THAT(SummaryOf(old_).paths, SizeIs(1));
  EXPECT_THAT(Dump(old_), AllOf(HasSubstr("second"), HasSubstr("third")));
}

TEST_F(SetAsideTest, WithoutAppendOnlyTheWritesOfAFailoverAreKept) {
  ASSERT_OK(old_.Restart(kPrimary, {"--appendonly", "no"}));
  Split();
  old_.Run({"SET", "lost", "value"});
  ASSERT_OK(Rejoin());
  EXPECT_THAT(Dump(old_), HasSubstr("lost"));
}

TEST_F(SetAsideTest, WithoutAppendOnlyAPrimaryThatRestartsEmptyLeavesNoFileOnItsReplica) {
  ASSERT_OK(old_.Restart(kPrimary, {"--appendonly", "no"}));
  ASSERT_OK(winner_.Restart(kReplica, {"--appendonly", "no"}));
  old_.Run({"SET", "key", "value"});
  ASSERT_OK(MemoryLink(old_, winner_).CatchUp());
  ASSERT_OK(old_.Restart());
  ASSERT_OK(MemoryLink(old_, winner_).CatchUp());
  EXPECT_THAT(SummaryOf(winner_).paths, IsEmpty());
  EXPECT_EQ(SummaryOf(winner_).records, 1);
}

}  // namespace
}  // namespace lapse
