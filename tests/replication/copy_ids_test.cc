// When a node that starts may say that it still has what it confirmed.

#include <gtest/gtest.h>

#include <algorithm>

#include "tests/support/manual_clock.h"
#include "tests/support/memory_link.h"
#include "tests/support/memory_node.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

class CopyIdsTest : public testing::Test {
 protected:
  CopyIdsTest() {
    Start();
    primary_.Run({"SET", "key", "value"});
    EXPECT_OK(MemoryLink(primary_, replica_).CatchUp());
    confirmed_under_ = replica_->journal().copy_ids().current();
  }

  void Start() {
    EXPECT_OK(replica_.Restart());
    replica_->journal().BeginCopy(++starts_);
  }
  bool Vouches() {
    return std::ranges::count(replica_->journal().copy_ids().all(), confirmed_under_) > 0;
  }

  ManualClock clock_;
  MemoryNode primary_{clock_, kPrimary};
  MemoryNode replica_{clock_, kReplica};
  uint64_t starts_ = 0;
  uint64_t confirmed_under_ = 0;
};

TEST_F(CopyIdsTest, OutlastKillsButNotAPowerCut) {
  Start();
  Start();
  EXPECT_TRUE(Vouches());
  replica_.disk().LosePower();
  Start();
  EXPECT_FALSE(Vouches());
}

TEST_F(CopyIdsTest, OutlastAPowerCutAfterACleanStop) {
  ASSERT_OK(replica_->journal().Close());
  replica_.disk().LosePower();
  Start();
  EXPECT_TRUE(Vouches());
}

TEST_F(CopyIdsTest, AreNotInACopyOfARunningNodesFiles) {
  replica_.disk().Restore(replica_.disk().image());
  Start();
  EXPECT_FALSE(Vouches());
}

TEST_F(CopyIdsTest, OfALaterRunAreNotInACopyOfAStoppedNodesFiles) {
  ASSERT_OK(replica_->journal().Close());
  const MemoryDisk::Image older = replica_.disk().image();
  Start();
  confirmed_under_ = replica_->journal().copy_ids().current();
  replica_.disk().Restore(older);
  Start();
  EXPECT_FALSE(Vouches());
}

TEST_F(CopyIdsTest, EndWhenAFullSyncBegins) {
  ASSERT_OK(replica_->applier().BeginFullSync(primary_->journal().lineage().history(), 1));
  EXPECT_FALSE(Vouches());
}

}  // namespace
}  // namespace lapse
