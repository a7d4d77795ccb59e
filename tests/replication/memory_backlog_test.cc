// Nodes with `appendonly no`, whose disks refuse every write.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <string>

#include "absl/strings/str_cat.h"
#include "tests/support/manual_clock.h"
#include "tests/support/memory_link.h"
#include "tests/support/memory_node.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

class MemoryBacklogTest : public testing::Test {
 protected:
  // The backlog is then 4 MiB, and may overshoot by a few writes.
  static Words Flags() { return {"--appendonly", "no", "--maxmemory", "64mb"}; }
  static constexpr uint64_t kMostBytes = uint64_t{6} << 20;
  static constexpr int kKeys = 100;

  MemoryBacklogTest() {
    primary_.disk().FailWrites();
    replica_.disk().FailWrites();
  }

  // Writes 100 KB, or returns false if it must wait.
  bool TrySet() {
    const std::string reply =
        primary_.Run({"SET", absl::StrCat(sets_ % kKeys), std::string(100'000, "abc"[sets_ % 3])});
    peak_bytes_ =
        std::max({peak_bytes_, primary_->log().memory_bytes(), replica_->log().memory_bytes()});
    if (reply.empty()) return false;
    EXPECT_EQ(reply, "+OK");
    ++sets_;
    return true;
  }

  void SetEveryKey() {
    for (int i = 0; i < kKeys; ++i) ASSERT_TRUE(TrySet());
  }

  void ExpectReplicaToCatchUpWithinTheBound() {
    for (int i = 0; i < 5; ++i) link_.CatchUp().IgnoreError();
    EXPECT_TRUE(replica_.Contents() == primary_.Contents());
    EXPECT_LE(peak_bytes_, kMostBytes);
    EXPECT_EQ(primary_.disk().failures() + replica_.disk().failures(), 0);
  }

  ManualClock clock_;
  MemoryNode primary_{clock_, kPrimary, Flags()};
  MemoryNode replica_{clock_, kReplica, Flags(), 2};
  MemoryLink link_{primary_, replica_};
  int sets_ = 0;
  uint64_t peak_bytes_ = 0;
};

TEST_F(MemoryBacklogTest, ReplicaResumesWithinTheBacklogAndSyncsBeyondIt) {
  ASSERT_OK(link_.CatchUp());
  link_.Cut();
  for (int i = 0; i < 30; ++i) ASSERT_TRUE(TrySet());
  ASSERT_OK(link_.CatchUp());
  EXPECT_EQ(link_.resumes(), 1);
  link_.Cut();
  SetEveryKey();
  ExpectReplicaToCatchUpWithinTheBound();
  EXPECT_EQ(link_.full_syncs(), 2);
}

TEST_F(MemoryBacklogTest, WritesThatOutrunTheLinkCostOneFullSync) {
  SetEveryKey();
  ASSERT_OK(link_.Connect());
  int rounds_after_sync = 0;
  for (int round = 0; round < 200 && rounds_after_sync < 15; ++round) {
    for (int i = 0; i < 30 && TrySet(); ++i) {
    }
    // Now and then it catches up, as when writers take a breath.
    if (rounds_after_sync % 8 == 1) {
      ASSERT_OK(link_.CatchUp());
    }
    ASSERT_OK(link_.Send());
    ASSERT_OK(link_.Deliver());
    replica_.Apply();
    clock_.Advance(absl::Milliseconds(100));
    if (!replica_->loading()) ++rounds_after_sync;
  }
  EXPECT_EQ(rounds_after_sync, 15);
  ExpectReplicaToCatchUpWithinTheBound();
  EXPECT_EQ(link_.full_syncs(), 1);
}

TEST_F(MemoryBacklogTest, StalledFullSyncHoldsWritersOnlyForAMoment) {
  SetEveryKey();
  ASSERT_OK(link_.Connect());
  for (int i = 0; i < kKeys; ++i) TrySet();
  EXPECT_FALSE(TrySet());
  clock_.Advance(absl::Seconds(4));
  primary_->compactor().RunSlice();
  SetEveryKey();
  ExpectReplicaToCatchUpWithinTheBound();
}

TEST_F(MemoryBacklogTest, PausedReplicaKeepsOnlyABacklogOfWhatItHasNotApplied) {
  ASSERT_OK(link_.CatchUp());
  replica_->applier().faults().Pause();
  for (int i = 0; i < kKeys; ++i) {
    ASSERT_TRUE(TrySet());
    ASSERT_OK(link_.CatchUp());
  }
  replica_->applier().faults().Resume();
  ExpectReplicaToCatchUpWithinTheBound();
}

}  // namespace
}  // namespace lapse
