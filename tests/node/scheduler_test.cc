#include "node/exec/scheduler.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <vector>

namespace lapse {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class SchedulerTest : public testing::Test {
 protected:
  // As a thread does: the first look comes before it listens, so it is asked to look again.
  void Park(int& waiter, WaitReason reason, absl::Duration until = absl::InfiniteDuration()) {
    scheduler_.Park(&waiter, reason, until);
    for (int* due : TakeDue()) scheduler_.Park(due, reason, until);
  }
  std::vector<int*> TakeDue(absl::Duration now = absl::ZeroDuration()) {
    return scheduler_.TakeDue(now);
  }

  WaitSignals signals_;
  int wakes_ = 0;
  Scheduler<int> scheduler_{signals_, [this] { ++wakes_; }};
  std::array<int, 3> waiters_{};
};

TEST_F(SchedulerTest, ASignalResumesOnlyItsOwnQueueOldestFirst) {
  Park(waiters_[2], WaitReason::kPosition);
  Park(waiters_[1], WaitReason::kPause);
  Park(waiters_[0], WaitReason::kPosition);
  signals_.Signal(WaitReason::kCommit);
  EXPECT_EQ(wakes_, 0);
  EXPECT_EQ(scheduler_.due_at(), absl::InfiniteDuration());
  signals_.Signal(WaitReason::kPosition);
  signals_.Signal(WaitReason::kPosition);
  EXPECT_EQ(wakes_, 1);
  EXPECT_THAT(TakeDue(), ElementsAre(&waiters_[2], &waiters_[0]));
  signals_.SignalAll();
  EXPECT_THAT(TakeDue(), ElementsAre(&waiters_[1]));
}

TEST_F(SchedulerTest, ASignalJustBeforeParkingIsNotMissed) {
  for (int round = 0; round < 2; ++round) {
    signals_.Signal(WaitReason::kTask);
    scheduler_.Park(waiters_.data(), WaitReason::kTask);
    EXPECT_EQ(scheduler_.due_at(), absl::ZeroDuration());
    EXPECT_THAT(TakeDue(), ElementsAre(waiters_.data()));
  }
}

TEST_F(SchedulerTest, EachWaiterTimesOutAlone) {
  Park(waiters_[2], WaitReason::kConfirmation, absl::Seconds(2));
  Park(waiters_[1], WaitReason::kConfirmation, absl::Seconds(1));
  EXPECT_EQ(scheduler_.due_at(), absl::Seconds(1));
  EXPECT_THAT(TakeDue(absl::Seconds(1)), ElementsAre(&waiters_[1]));
  EXPECT_EQ(scheduler_.due_at(), absl::Seconds(2));
}

TEST_F(SchedulerTest, AWaiterInTwoQueuesIsResumedOnceAndOneThatLeftNever) {
  Park(waiters_[1], WaitReason::kPin, absl::Seconds(1));
  Park(waiters_[2], WaitReason::kPin, absl::Seconds(1));
  scheduler_.Park(&waiters_[1], WaitReason::kCommit);
  scheduler_.Remove(&waiters_[2]);
  signals_.SignalAll();
  EXPECT_THAT(TakeDue(), ElementsAre(&waiters_[1]));
  EXPECT_THAT(TakeDue(absl::Seconds(1)), IsEmpty());
  EXPECT_TRUE(scheduler_.empty());
}

}  // namespace
}  // namespace lapse
