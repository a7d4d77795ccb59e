#include "replication/in_sync/in_sync_set.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <vector>

#include "tests/support/manual_clock.h"
#include "tests/support/memory_node.h"

namespace lapse {
namespace {

class InSyncSetTest : public testing::Test {
 protected:
  static constexpr uint64_t kReplicaId = 7;
  static constexpr absl::Duration kTick = absl::Milliseconds(50);

  uint64_t Write() {
    primary_.Run({"INCR", "n"});
    return primary_->log().last_sequence();
  }
  void Confirm(uint64_t sequence) {
    v1::Receipt receipt;
    receipt.set_copy_id(kReplicaId);
    receipt.set_sequence(sequence);
    set_.OnReceipt(kReplicaId, receipt, clock_.Monotonic());
  }
  bool IsWanted() { return !set_.Review(std::array{kReplicaId}).empty(); }
  void Join(absl::Duration max_loss, size_t least_replicas = 0) {
    set_.Configure(max_loss, least_replicas);
    Confirm(Write());
    ASSERT_TRUE(IsWanted());
    set_.OnListed(std::array{kReplicaId});
  }
  // Returns how long that took.
  absl::Duration TickUntilWanted(bool wanted, bool confirms) {
    const absl::Duration began = clock_.Monotonic();
    while (IsWanted() != wanted && clock_.Monotonic() < began + absl::Minutes(1)) {
      clock_.Advance(kTick);
      if (confirms) Confirm(Write());
    }
    return clock_.Monotonic() - began;
  }

  ManualClock clock_;
  MemoryNode primary_{clock_, kPrimary};
  InSyncSet set_{primary_->log(), clock_};
};

TEST_F(InSyncSetTest, SynchronousReadShowsNoWriteThatAFailingLogLacks) {
  primary_->in_sync().Configure(absl::ZeroDuration(), 0);
  primary_.disk().FailWrites();
  Write();
  NodeClient reader(primary_.node());
  ASSERT_EQ(reader.Run({"GET", "n"}), "1");
  EXPECT_FALSE(primary_->admission().CanSendReply(reader.session().barrier));

  primary_.disk().Mend();
  primary_.Maintain();
  EXPECT_TRUE(primary_->admission().CanSendReply(reader.session().barrier));
}

TEST_F(InSyncSetTest, SlowReplicaLeavesBeforeRepliesWaitAndBindsUntilThatIsConfirmed) {
  Join(absl::Seconds(1));
  const uint64_t unreceived = Write();
  EXPECT_LE(TickUntilWanted(false, false), absl::Milliseconds(600));
  EXPECT_TRUE(set_.Allows(unreceived));

  clock_.Advance(absl::Milliseconds(400));
  EXPECT_FALSE(set_.Allows(unreceived));
  EXPECT_TRUE(set_.Allows(unreceived - 1));
  set_.OnListed(std::array{kReplicaId});
  EXPECT_FALSE(set_.Allows(unreceived));
  set_.OnListed({});
  EXPECT_TRUE(set_.Allows(unreceived));

  EXPECT_GE(TickUntilWanted(true, true), absl::Seconds(1));
  EXPECT_TRUE(IsWanted());
}

TEST_F(InSyncSetTest, DistantReplicaJoinsIfTheBoundAllowsForIt) {
  set_.Configure(absl::Seconds(10), 0);
  constexpr uint64_t kTicksBehind = 10;
  for (uint64_t tick = 0; tick < 4 * kTicksBehind; ++tick) {
    clock_.Advance(kTick);
    Confirm(std::max(Write(), kTicksBehind) - kTicksBehind);
    IsWanted();
  }
  EXPECT_TRUE(IsWanted());
}

TEST_F(InSyncSetTest, PrimaryThatWasFrozenKeepsAReplicaThatAnswers) {
  Join(absl::Seconds(1));
  const uint64_t last = Write();
  clock_.Advance(absl::Seconds(2));
  EXPECT_TRUE(IsWanted());
  clock_.Advance(kTick);
  Confirm(last);
  clock_.Advance(2 * kTick);
  EXPECT_TRUE(IsWanted());
}

TEST_F(InSyncSetTest, SynchronousReplicaJoinsOnlyWithEveryAcknowledgedWrite) {
  set_.Configure(absl::ZeroDuration(), 0);
  Confirm(Write());
  const uint64_t acknowledged = Write();
  EXPECT_TRUE(set_.Allows(acknowledged));
  EXPECT_FALSE(IsWanted());

  const uint64_t next = Write();
  EXPECT_FALSE(set_.Allows(next));
  Confirm(acknowledged);
  EXPECT_TRUE(IsWanted());
  EXPECT_FALSE(set_.Allows(next));
  Confirm(next);
  EXPECT_TRUE(set_.Allows(next));
}

TEST_F(InSyncSetTest, SynchronousWriteIsDisownedIfItsLastRequiredReplicaLeaves) {
  Join(absl::ZeroDuration(), 1);
  const uint64_t unreceived = Write();
  EXPECT_FALSE(set_.LacksReplicasFor(unreceived));
  TickUntilWanted(false, false);
  set_.OnListed({});
  EXPECT_EQ(set_.listed_replicas(), 0);
  EXPECT_TRUE(set_.LacksReplicasFor(unreceived));
  EXPECT_FALSE(set_.LacksReplicasFor(unreceived - 1));
}

}  // namespace
}  // namespace lapse
