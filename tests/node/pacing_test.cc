// When background work waits for those who hear of it, and when it no longer does.

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>

#include "common/backpressure.h"
#include "tests/node/cache_fixture.h"
#include "tests/support/memory_link.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

class PacingTest : public CacheFixture {
 protected:
  static constexpr int kKeys = 1000;

  // Keeps `reader` behind for `time`, in which it reads at the given rate.
  void StayBehind(Backpressure::Reader& reader, absl::Duration time, size_t bytes_per_second) {
    reader.Update(true);
    for (; time > absl::ZeroDuration(); time -= absl::Milliseconds(100)) {
      clock_.Advance(absl::Milliseconds(100));
      reader.Update(true, bytes_per_second / 10);
    }
  }

  void MakeKeysDue() {
    Fill("due", kKeys, {"PX", "5000"});
    clock_.Advance(absl::Seconds(5));
  }
  int64_t KeysAfterExpiry() {
    node_.ExpireDueKeys();
    return Number({"DBSIZE"});
  }

  Backpressure& readers_ = node_->pacing().readers();
  Backpressure::Reader reader_{readers_};
};

TEST_F(PacingTest, AReaderIsWaitedForAsLongAsItKeepsReading) {
  EXPECT_FALSE(readers_.Holds());
  StayBehind(reader_, absl::Minutes(1), 2 << 20);
  EXPECT_TRUE(readers_.Holds());
  clock_.Advance(absl::Seconds(3));
  EXPECT_FALSE(readers_.Holds());
}

TEST_F(PacingTest, OneThatTricklesIsSoonWaitedForOnlyAsLongAsItEarns) {
  StayBehind(reader_, absl::Seconds(4), 10 << 10);
  clock_.Advance(absl::Milliseconds(1));
  EXPECT_FALSE(readers_.Holds());
  // Nor does it gain by catching up for a moment.
  reader_.Update(false);
  reader_.Update(true);
  EXPECT_FALSE(readers_.Holds());
}

TEST_F(PacingTest, OneThatCatchesUpOrLeavesReleasesOnlyItsOwnHold) {
  {
    Backpressure::Reader other(readers_);
    other.Update(true);
    reader_.Update(true);
    reader_.Update(false);
    EXPECT_TRUE(readers_.Holds());
  }
  EXPECT_FALSE(readers_.Holds());
}

TEST_F(PacingTest, ExpiryCreepsOnWhileAReaderIsBehindAndDueKeysStayHidden) {
  MakeKeysDue();
  reader_.Update(true);
  const int64_t left = KeysAfterExpiry();
  EXPECT_GT(left, kKeys / 2);
  EXPECT_EQ(KeysAfterExpiry(), left);
  clock_.Advance(absl::Milliseconds(100));
  EXPECT_LT(KeysAfterExpiry(), left);
  EXPECT_EQ(Lost("due", kKeys), kKeys);
}

TEST_F(PacingTest, SampledExpiryWaitsToo) {
  Set("active-expire-mode", "sampled");
  MakeKeysDue();
  reader_.Update(true);
  EXPECT_GT(KeysAfterExpiry(), kKeys - 100);
}

TEST_F(PacingTest, ExpiryDoesNotWaitWhileWritesNeedItsMemory) {
  const int64_t empty_bytes = Info("used_memory");
  Fill("due", kKeys, {"PX", "5000"}, 1000);
  clock_.Advance(absl::Seconds(5));
  SetLimit((empty_bytes + Info("used_memory")) / 2);
  reader_.Update(true);
  EXPECT_GT(KeysAfterExpiry(), 0);
  EXPECT_EQ(Ask({"SET", "k", "v"}), "+OK");
}

TEST_F(PacingTest, EvictionDownToALoweredLimitWaitsButWritesDoNot) {
  Set("maxmemory-policy", "allkeys-random");
  const int64_t empty_bytes = Info("used_memory");
  Fill("old", kKeys, {}, 1000);
  reader_.Update(true);
  SetLimit((empty_bytes + Info("used_memory")) / 2);
  Fill("new", 10, {}, 1000);
  EXPECT_LT(Lost("old", kKeys), 100);
  reader_.Update(false);
  Ask({"PING"});
  EXPECT_GT(Lost("old", kKeys), 400);
}

class ReplicaPacingTest : public PacingTest {
 protected:
  void SetUp() override {
    ASSERT_OK(link_.CatchUp());
    Ask({"SET", "k", "v"});
    ASSERT_OK(link_.Transfer());
    subscriber_.Update(true);
  }
  bool Applies() {
    replica_.Apply();
    return replica_->applied_sequence() == node_->applied_sequence();
  }

  MemoryNode replica_{clock_, kReplica};
  MemoryLink link_{node_, replica_};
  Backpressure::Reader subscriber_{replica_->pacing().readers()};
};

TEST_F(ReplicaPacingTest, TheApplierWaitsUntilAReaderHasStalled) {
  EXPECT_FALSE(Applies());
  clock_.Advance(absl::Seconds(3));
  EXPECT_TRUE(Applies());
}

TEST_F(ReplicaPacingTest, TheApplierWaitsNoLongerThanAMinuteForAnyReader) {
  EXPECT_FALSE(Applies());
  StayBehind(subscriber_, absl::Seconds(59), 2 << 20);
  EXPECT_FALSE(Applies());
  StayBehind(subscriber_, absl::Seconds(1), 2 << 20);
  EXPECT_TRUE(Applies());
}

TEST_F(ReplicaPacingTest, NorSoLongThatReadsAreRefusedAsStale) {
  ASSERT_EQ(replica_.Run({"CONFIG", "SET", "replica-max-staleness-ms", "1000"}), "+OK");
  EXPECT_FALSE(Applies());
  clock_.Advance(absl::Milliseconds(500));
  EXPECT_TRUE(Applies());
}

}  // namespace
}  // namespace lapse
