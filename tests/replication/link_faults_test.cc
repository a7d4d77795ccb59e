// What a primary may count on when a link or a disk misbehaves.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "tests/support/manual_clock.h"
#include "tests/support/memory_link.h"
#include "tests/support/memory_node.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

using testing::StartsWith;

class LinkFaultsTest : public testing::Test {
 protected:
  size_t Confirmed() { return primary_->links().CountConfirmed(primary_->applied_sequence()); }

  ManualClock clock_;
  MemoryNode primary_{clock_, kPrimary};
  MemoryNode replica_{clock_, kReplica, {}, 2};
  MemoryLink link_{primary_, replica_};
};

TEST_F(LinkFaultsTest, FullSyncIsServedOnlyOnceARestartWouldKeepIt) {
  primary_.Run({"SET", "key", "v"});
  bool synced = false;
  for (size_t steps = 0; !synced; ++steps) {
    MemoryNode replica(clock_, kReplica, {}, 3);
    replica.disk().FailAfter(steps);
    synced = MemoryLink(primary_, replica).CatchUp().ok();
    if (replica.Run({"GET", "key"}) != "v") {
      ASSERT_FALSE(synced);
      continue;
    }
    replica.disk().LosePower();
    replica.disk().Mend();
    ASSERT_OK(replica.Restart());
    ASSERT_EQ(replica.Run({"GET", "key"}), "v") << steps;
  }
}

TEST_F(LinkFaultsTest, PausedReplicaOfAnotherHistoryConfirmsNothingAndItsSyncStalls) {
  for (int i = 0; i < 10; ++i) primary_.Run({"INCR", "old"});
  ASSERT_OK(link_.CatchUp());
  EXPECT_EQ(link_.sender().stall(), absl::ZeroDuration());
  replica_->applier().faults().Pause();
  replica_->roles().may_be_wiped() = true;
  link_.Cut();
  ASSERT_OK(primary_.Restart(kPrimary, {"--appendonly", "no"}));
  primary_.Run({"SET", "new", "v"});

  ASSERT_OK(link_.Connect());
  clock_.Advance(absl::Minutes(1));
  link_.Probe();
  EXPECT_EQ(Confirmed(), 0);
  EXPECT_EQ(link_.sender().stall(), absl::Minutes(1));

  replica_->applier().faults().Resume();
  ASSERT_OK(link_.CatchUp());
  link_.Probe();
  clock_.Advance(absl::Minutes(1));
  EXPECT_EQ(Confirmed(), 1);
  EXPECT_EQ(link_.sender().stall(), absl::ZeroDuration());
}

TEST_F(LinkFaultsTest, ReplicaWhoseOldStreamLingersCountsOnce) {
  primary_.Run({"SET", "key", "v"});
  ASSERT_OK(link_.CatchUp());
  link_.Probe();
  MemoryLink second(primary_, replica_);
  ASSERT_OK(second.CatchUp());
  second.Probe();
  EXPECT_EQ(Confirmed(), 1);
  link_.Probe();
  EXPECT_EQ(Confirmed(), 2) << "two that are alive share an address";
}

TEST_F(LinkFaultsTest, PrimaryWithAnUnloggedWriteStartsNoFullSync) {
  primary_.disk().FailWrites();
  primary_.Run({"SET", "key", "v"});
  EXPECT_THAT(link_.Connect(), IsError(absl::StatusCode::kUnavailable, "cannot write its log"));
  primary_.disk().Mend();
  primary_.Maintain();
  ASSERT_OK(link_.CatchUp());
  EXPECT_EQ(replica_.Run({"GET", "key"}), "v");
}

TEST_F(LinkFaultsTest, ReadThatWaitsOnADelayedReplicaAsksForFewProbes) {
  ASSERT_OK(link_.CatchUp());
  replica_.Run({"LAPSE.STALENESS", "100"});
  int probes = 0;
  for (int retry = 0; retry < 100; ++retry) {
    ASSERT_EQ(replica_.Run({"GET", "key"}), "");
    probes += replica_->applier().lag().TakeUrgency() ? 1 : 0;
  }
  EXPECT_GT(probes, 0);
  EXPECT_LT(probes, 10);
}

TEST_F(LinkFaultsTest, JumpOfTheWallClockMakesKeysDueButNoLinkSilent) {
  primary_.Run({"SET", "key", "v", "EX", "3600"});
  ASSERT_OK(link_.CatchUp());
  link_.Probe();
  ASSERT_OK(link_.CatchUp());
  clock_.StepWallClock(absl::Hours(48));
  EXPECT_EQ(link_.sender().silence(), absl::ZeroDuration());
  EXPECT_EQ(replica_->applier().lag().time(), absl::ZeroDuration());
  primary_.ExpireDueKeys();
  ASSERT_OK(link_.CatchUp());
  EXPECT_EQ(replica_.Run({"DBSIZE"}), ":0");
}

TEST_F(LinkFaultsTest, PromotionThatFailsAtAnyStepCostsNoFullSyncAfterARestart) {
  for (size_t steps = 0;; ++steps) {
    ASSERT_OK(link_.CatchUp());
    link_.Cut();
    replica_.disk().FailAfter(steps);
    if (replica_->roles().Change(std::nullopt).ok()) break;
    replica_.disk().Mend();
    while (replica_->compactor().RunSlice() == absl::ZeroDuration()) {
    }
    primary_.Run({"INCR", "counter"});
    ASSERT_OK(link_.CatchUp());
    replica_.Maintain();
    link_.Cut();
    ASSERT_OK(replica_.Restart());
  }
  EXPECT_GT(link_.resumes(), 4);
  EXPECT_EQ(link_.full_syncs(), 1);
}

TEST_F(LinkFaultsTest, ReplicaHealsAfterASyncFailsAsRecordsArrive) {
  ASSERT_OK(link_.CatchUp());
  primary_.Run({"SET", "first", "v"});
  ASSERT_OK(link_.CatchUp());
  replica_.disk().FailSyncs();
  replica_.Maintain();
  primary_.Run({"SET", "second", "v"});
  EXPECT_THAT(link_.CatchUp().ToString(), StartsWith("RESOURCE_EXHAUSTED"));
  replica_.disk().Mend();
  replica_.Apply();
  while (replica_->compactor().RunSlice() == absl::ZeroDuration()) {
  }
  ASSERT_OK(link_.CatchUp());
  EXPECT_EQ(replica_.Run({"DBSIZE"}), ":2");
}

}  // namespace
}  // namespace lapse
