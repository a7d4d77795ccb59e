#include "replication/in_sync/lease.h"

#include <gtest/gtest.h>

#include "replication/in_sync/promises.h"
#include "tests/support/manual_clock.h"

namespace lapse {
namespace {

class LeaseTest : public testing::Test {
 protected:
  static constexpr uint64_t kListed = 1;
  static constexpr uint64_t kUnlisted = 2;

  void HoldWithReplicas(absl::Duration until) {
    lease_.Hold({2, until, {kListed}, {kListed, kUnlisted}});
  }
  void Ask(uint64_t node_id, Promises& replica) {
    lease_.OnPromise(node_id, replica.Give(lease_.Ask().value_or(v1::PromiseRequest())));
  }

  ManualClock clock_;
  Lease lease_{clock_};
  Promises listed_{clock_};
  Promises unlisted_{clock_};
};

TEST_F(LeaseTest, CoversItsOwnEpochUntilItRunsOut) {
  EXPECT_TRUE(lease_.Covers(1));
  lease_.Hold({2, absl::Seconds(3)});
  clock_.Advance(absl::Seconds(3) - absl::Microseconds(1));
  EXPECT_TRUE(lease_.Covers(2));
  EXPECT_FALSE(lease_.Covers(1));
  clock_.Advance(absl::Microseconds(1));
  EXPECT_FALSE(lease_.Covers(2));

  clock_.Advance(absl::Seconds(1));
  lease_.End();
  EXPECT_EQ(lease_.until(), absl::Seconds(3));
}

TEST_F(LeaseTest, CoversAnEpochForGoodOnlyIfItWasHandedOverInTime) {
  lease_.Hold({2, absl::Seconds(3)});
  lease_.HandOver();
  EXPECT_FALSE(lease_.held());
  lease_.Hold({4, absl::Seconds(3)});
  clock_.Advance(absl::Seconds(3));
  lease_.HandOver();
  EXPECT_TRUE(lease_.Covers(2));
  EXPECT_FALSE(lease_.Covers(4));
}

TEST_F(LeaseTest, EndsBeforeAListedReplicaMayStandWhateverEtcdGranted) {
  clock_.Advance(absl::Seconds(10));
  HoldWithReplicas(absl::Seconds(600));
  EXPECT_FALSE(lease_.held());
  Ask(kListed, listed_);
  EXPECT_TRUE(lease_.held());
  EXPECT_LT(lease_.until(), listed_.until());
}

TEST_F(LeaseTest, OutlastsEtcdOnlyWhileEveryMemberHasLostItToo) {
  HoldWithReplicas(absl::Seconds(3));
  clock_.Advance(absl::Seconds(10));
  lease_.GoOnWithoutEtcd(absl::Seconds(100));
  listed_.set_lost_etcd(true);
  Ask(kListed, listed_);
  Ask(kUnlisted, unlisted_);
  EXPECT_FALSE(lease_.held());
  EXPECT_FALSE(unlisted_.outstanding());

  unlisted_.set_lost_etcd(true);
  Ask(kUnlisted, unlisted_);
  EXPECT_TRUE(lease_.rests_on_promises());
  EXPECT_LT(lease_.until(), unlisted_.until());

  lease_.End();
  Ask(kListed, listed_);
  lease_.GoOnWithoutEtcd(absl::Seconds(100));
  EXPECT_FALSE(lease_.held());
}

}  // namespace
}  // namespace lapse
