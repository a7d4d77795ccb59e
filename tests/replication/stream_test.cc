// A Sender, a Receiver and an Applier, one behaviour at a time.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "replication/format/compatibility.h"
#include "storage/keyspace/replay.h"
#include "tests/support/manual_clock.h"
#include "tests/support/memory_link.h"
#include "tests/support/memory_node.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

using absl::Milliseconds;
using absl::StatusCode;
using testing::StartsWith;

class StreamTest : public testing::Test {
 protected:
  void WriteMegabytes(int count) {
    for (int i = 0; i < 200 * count; ++i) {
      primary_.Run({"SET", "bulk:" + std::to_string(i % 400), std::string(5'000, 'v')});
    }
  }

  // Stops with some of the snapshot loaded, and more to come.
  void BeginFullSync() {
    ASSERT_OK(link_.Connect());
    ASSERT_OK(link_.Send());
    ASSERT_OK(link_.Deliver());
    ASSERT_OK(link_.Deliver());
    ASSERT_TRUE(replica_->loading());
    ASSERT_GT(replica_->store().Stats().total.keys, 0);
  }

  void ExpectToConverge() {
    ASSERT_OK(link_.CatchUp());
    EXPECT_FALSE(replica_->loading());
    EXPECT_TRUE(SameKeyspace(replica_.Contents(), primary_.Contents()));
    EXPECT_EQ(replica_->applied_sequence(), primary_->applied_sequence());
  }

  Sender NewSender() { return {primary_->journal(), primary_->applier(), clock_, primary_->id()}; }

  std::optional<absl::Duration> lag() { return replica_->applier().lag().time(); }

  ManualClock clock_;
  MemoryNode primary_{clock_, kPrimary};
  MemoryNode replica_{clock_, kReplica};
  MemoryLink link_{primary_, replica_};
};

TEST_F(StreamTest, ReplicaAnswersLoadingUntilItsSnapshotIsIn) {
  WriteMegabytes(2);
  ASSERT_NO_FATAL_FAILURE(BeginFullSync());
  EXPECT_THAT(replica_.Run({"GET", "bulk:0"}), StartsWith("-LOADING"));
  ExpectToConverge();
  EXPECT_EQ(replica_.Run({"DBSIZE"}), ":400");
}

TEST_F(StreamTest, WriteDuringAFullSyncTakesEffectOnceWhicheverChunkHoldsItsKey) {
  WriteMegabytes(2);
  ASSERT_NO_FATAL_FAILURE(BeginFullSync());
  for (int i = 0; i < 400; ++i) {
    const std::string key = "bulk:" + std::to_string(i);
    primary_.Run(i % 2 == 0 ? Words{"APPEND", key, "more"} : Words{"DEL", key});
  }
  ExpectToConverge();
}

TEST_F(StreamTest, LongValueIsSentAsItWasWhenItsChunkWasCopied) {
  primary_.Run({"SET", "long", std::string(3'000'000, 'a')});
  ASSERT_NO_FATAL_FAILURE(BeginFullSync());
  primary_.Run({"SETRANGE", "long", "5", "changed"});
  replica_->applier().faults().SetDelay(absl::Hours(1));
  ASSERT_OK(link_.Transfer());
  replica_->applier().faults().SetDelay(absl::ZeroDuration());
  ExpectToConverge();
}

TEST_F(StreamTest, NothingIsSentThatThePrimaryCouldStillLose) {
  primary_.RunWithoutFlush({"SET", "key", "1"});
  ASSERT_OK(link_.CatchUp());
  EXPECT_TRUE(replica_->loading()) << "the snapshot holds a write that is not in the log";
  ASSERT_OK(primary_->log().Flush());
  primary_.RunWithoutFlush({"SET", "key", "2"});
  ASSERT_OK(link_.CatchUp());
  EXPECT_EQ(replica_.Run({"GET", "key"}), "1");
}

TEST_F(StreamTest, CutAtAnyByteOfAFrameResumesWithoutAFullSync) {
  ASSERT_OK(link_.CatchUp());
  for (size_t bytes = 1; bytes < 70; ++bytes) {
    primary_.Run({"INCR", "counter"});
    ASSERT_OK(link_.Send());
    ASSERT_OK(link_.Deliver(bytes));
    link_.Cut();
    ExpectToConverge();
  }
  EXPECT_EQ(link_.full_syncs(), 1);
}

TEST_F(StreamTest, RestartOfEitherEndResumes) {
  ASSERT_OK(link_.CatchUp());
  for (MemoryNode* node : {&primary_, &replica_, &primary_, &primary_}) {
    primary_.Run({"INCR", "counter"});
    link_.Cut();
    ASSERT_OK(node->Restart());
    ExpectToConverge();
    EXPECT_EQ(replica_->Header().position().epoch_id(), primary_->Header().position().epoch_id());
  }
  EXPECT_EQ(link_.full_syncs(), 1);
}

TEST_F(StreamTest, ReplicaThatHoldsRecordsWhichThePrimaryLostTakesAFullSync) {
  ASSERT_OK(link_.CatchUp());
  primary_.Run({"SET", "lost", "1"});
  ASSERT_OK(link_.CatchUp());
  link_.Cut();
  primary_.disk().LosePower();
  ASSERT_OK(primary_.Restart());
  // The two logs are now equally long, and only their epochs differ.
  primary_.Run({"SET", "kept", "1"});
  ExpectToConverge();
  EXPECT_EQ(replica_.Run({"KEYS", "*"}), "*1 kept");
  EXPECT_EQ(link_.full_syncs(), 2);
}

TEST_F(StreamTest, BacklogDecidesWhetherAReplicaThatWasAwayResumes) {
  ASSERT_OK(primary_.Restart(kPrimary, {"--appendonly", "no", "--repl-backlog-size", "2mb"}));
  ASSERT_OK(link_.CatchUp());
  for (const auto& [megabytes, full_syncs] : {std::pair{2, 1}, {2, 1}, {2, 1}, {4, 2}}) {
    link_.Cut();
    WriteMegabytes(megabytes);
    primary_.Maintain();
    ExpectToConverge();
    EXPECT_EQ(link_.full_syncs(), full_syncs);
  }
  // One that is linked keeps what it has yet to read.
  WriteMegabytes(4);
  primary_.Maintain();
  ExpectToConverge();
  EXPECT_EQ(link_.full_syncs(), 2);
}

TEST_F(StreamTest, PausedReplicaKeepsWhatItHasYetToApplyHoweverSmallItsBacklog) {
  ASSERT_OK(replica_.Restart(kReplica, {"--appendonly", "no", "--repl-backlog-size", "1"}));
  ASSERT_OK(link_.CatchUp());
  replica_->applier().faults().Pause();
  WriteMegabytes(4);
  ASSERT_OK(link_.CatchUp());
  replica_.Maintain();
  replica_->applier().faults().Resume();
  ExpectToConverge();
  EXPECT_EQ(link_.full_syncs(), 1);
}

TEST_F(StreamTest, FullSyncThatFailsAtAnyStepLeavesTheOldDataOrTheNew) {
  MemoryNode old_primary(clock_, kPrimary, {}, /*seed=*/2);
  old_primary.Run({"SET", "old", "1"});
  ASSERT_OK(MemoryLink(old_primary, replica_).CatchUp());
  const MemoryDisk::Image old_files = replica_.disk().image();
  primary_.Run({"MSET", "new", "1", "newer", "2"});
  for (const bool loses_power : {false, true}) {
    bool synced = false;
    for (size_t steps = 0; !synced; ++steps) {
      SCOPED_TRACE(steps);
      link_.Cut();
      replica_.disk().Restore(old_files);
      ASSERT_OK(replica_.Restart());
      replica_->roles().may_be_wiped() = true;
      replica_.disk().FailAfter(steps);
      ASSERT_OK(link_.Connect());
      // So that the snapshot needs some of the log.
      primary_.Run({"SET", "new", "1"});
      synced = link_.CatchUp().ok();
      replica_.disk().Mend();
      link_.Cut();
      if (loses_power) {
        replica_.disk().LosePower();
        ASSERT_OK(replica_.Restart());
        const std::string found = replica_.Run({"MGET", "old", "new", "newer"});
        ASSERT_TRUE(found == "*3 (nil) 1 2" || (!synced && found == "*3 1 (nil) (nil)")) << found;
      }
      // If only their removal failed, the old files stay until a compaction or a start.
      if (!synced && replica_->journal().whole()) {
        ASSERT_OK(replica_.Restart());
      }
      replica_->roles().may_be_wiped() = true;
      ExpectToConverge();
      // The one more holds the old data, which was set aside.
      ASSERT_EQ(replica_.disk().image().size(), old_files.size() + 1) << "files were left behind";
    }
  }
}

TEST_F(StreamTest, ReplicaAppliesNothingThatItCannotLogAndResumesOnceItCan) {
  ASSERT_OK(link_.CatchUp());
  replica_.disk().FailWrites();
  primary_.Run({"SET", "key", "1"});
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT(link_.CatchUp(), IsError(StatusCode::kResourceExhausted, "cannot write"));
  }
  replica_.Apply();
  EXPECT_EQ(replica_.Run({"GET", "key"}), "(nil)");
  replica_.disk().Mend();
  ExpectToConverge();
  EXPECT_EQ(link_.full_syncs(), 1);
}

TEST_F(StreamTest, ReplicaWhoseDataDiffersStopsServingUntilAFullSync) {
  primary_.Run({"SET", "key", "1"});
  ASSERT_OK(link_.CatchUp());
  replica_->store().Reset(replica_->store().hasher().seed());
  primary_.Run({"APPEND", "key", "2"});
  EXPECT_THAT(link_.CatchUp(), IsError(StatusCode::kDataLoss, "does not fit the data"));
  EXPECT_THAT(replica_.Run({"GET", "key"}), StartsWith("-LOADING"));
  link_.Cut();
  ExpectToConverge();
}

TEST_F(StreamTest, ReceiverRefusesAStreamThatIsOutOfOrderOrDamaged) {
  primary_.Run({"SET", "key", "1"});
  ASSERT_OK(link_.CatchUp());
  primary_.Run({"SET", "key", "2"});
  v1::FollowResponse second;
  ASSERT_OK(link_.sender().Next(second));
  primary_.Run({"SET", "key", "3"});
  v1::FollowResponse third;
  ASSERT_OK(link_.sender().Next(third));
  link_.Cut();
  v1::FollowResponse damaged = second;
  damaged.mutable_log()->back() ^= 1;
  v1::FollowResponse stray_snapshot;
  stray_snapshot.set_snapshot(second.log());

  for (const auto& [response, error] : {std::pair{third, "does not go on with record 2"},
                                        {damaged, "checksum"},
                                        {stray_snapshot, "outside a full sync"}}) {
    Receiver receiver(replica_->journal(), replica_->applier(), replica_->primary_clock(),
                      replica_->id());
    const v1::Hello hello = ValueOf(receiver.MakeHello(false));
    EXPECT_THAT(receiver.Receive(second), IsError(StatusCode::kInvalidArgument, "Start"));
    ASSERT_OK(receiver.Receive(ValueOf(NewSender().Begin(hello))));
    EXPECT_THAT(receiver.Receive(response), IsError(StatusCode::kDataLoss, error));
    replica_.Apply();
    EXPECT_EQ(replica_.Run({"GET", "key"}), "1");
  }
  ExpectToConverge();
}

TEST_F(StreamTest, SenderRefusesAReplicaOfAnOlderFormatOrFeatureLevel) {
  v1::Hello hello;
  hello.set_format_version(kFormatVersion - 1);
  EXPECT_THAT(NewSender().Begin(hello).status(),
              IsError(StatusCode::kFailedPrecondition, "format version"));
  hello.set_format_version(kFormatVersion);
  hello.set_feature_level(kFeatureLevel - 1);
  EXPECT_THAT(NewSender().Begin(hello).status(),
              IsError(StatusCode::kFailedPrecondition, "feature level"));
  hello.set_feature_level(kFeatureLevel + 1);
  EXPECT_OK(NewSender().Begin(hello).status());
}

TEST_F(StreamTest, DelayHoldsEachRecordFromItsOwnArrival) {
  ASSERT_OK(link_.CatchUp());
  replica_.Run({"CONFIG", "SET", "replica-apply-delay-ms", "100"});
  for (const char* value : {"1", "2"}) {
    primary_.Run({"SET", "key", value});
    ASSERT_OK(link_.CatchUp());
    clock_.Advance(Milliseconds(40));
  }
  EXPECT_EQ(replica_->applier().RunSlice(), Milliseconds(20));
  for (const auto& [ms, value] : {std::pair{19, "(nil)"}, {1, "1"}, {39, "1"}, {1, "2"}}) {
    clock_.Advance(Milliseconds(ms));
    replica_.Apply();
    EXPECT_EQ(replica_.Run({"GET", "key"}), value);
  }
}

TEST_F(StreamTest, LagIsUnknownUntilAnEchoAndThenCountsFromWhenItsProbeLeft) {
  ASSERT_OK(link_.CatchUp());
  EXPECT_EQ(lag(), std::nullopt);
  link_.Probe();
  clock_.Advance(Milliseconds(7));
  ASSERT_OK(link_.CatchUp());
  EXPECT_EQ(lag(), Milliseconds(7));

  link_.Cut();
  clock_.Advance(absl::Minutes(1));
  clock_.StepWallClock(-absl::Hours(1));
  EXPECT_EQ(lag(), absl::Minutes(1) + Milliseconds(7));
}

TEST_F(StreamTest, EchoCountsOnlyOnceEveryEarlierWriteIsApplied) {
  ASSERT_OK(link_.CatchUp());
  link_.Probe();
  ASSERT_OK(link_.CatchUp());
  replica_.Run({"CONFIG", "SET", "replica-apply-delay-ms", "100"});
  clock_.Advance(Milliseconds(500));
  primary_.RunWithoutFlush({"SET", "key", "1"});
  link_.Probe();
  ASSERT_OK(link_.CatchUp());
  clock_.Advance(Milliseconds(100));
  replica_.Apply();
  EXPECT_EQ(lag(), Milliseconds(600));

  ASSERT_OK(primary_->log().Flush());
  ASSERT_OK(link_.CatchUp());
  EXPECT_EQ(lag(), Milliseconds(600));
  clock_.Advance(Milliseconds(100));
  replica_.Apply();
  EXPECT_EQ(lag(), Milliseconds(200));
}

TEST_F(StreamTest, PrimaryReportsTheAgeOfTheOldestRecordThatIsNotConfirmed) {
  ASSERT_OK(link_.CatchUp());
  replica_->applier().faults().Pause();
  for (int i = 0; i < 2; ++i) {
    primary_.Run({"INCR", "counter"});
    clock_.Advance(Milliseconds(30));
  }
  ASSERT_OK(link_.CatchUp());
  EXPECT_EQ(link_.sender().silence(), Milliseconds(60));
  for (const int lag_ms : {60, 30, 0}) {
    link_.Probe();
    EXPECT_EQ(link_.sender().progress().lag, Milliseconds(lag_ms));
    ASSERT_OK(replica_->applier().Step(1, {}));
  }
  EXPECT_EQ(link_.sender().progress().applied_sequence, 2);
}

TEST_F(StreamTest, FullSyncFinishesThoughWritesOutrunTheLink) {
  primary_.Run({"CONFIG", "SET", "repl-backlog-size", "1mb", "auto-aof-rewrite-min-size", "1mb"});
  const auto write = [&](int first, int count) {
    for (int i = first; i < first + count; ++i) {
      primary_.Run({"SET", "bulk:" + std::to_string(i % 80), std::string(100'000, 'v')});
    }
  };
  write(0, 80);
  ASSERT_NO_FATAL_FAILURE(BeginFullSync());
  // Each turn writes half as much again as a response can carry.
  for (int turn = 0; replica_->loading(); ++turn) {
    ASSERT_LT(turn, 60);
    write(15 * turn, 15);
    primary_->compactor().RunSlice();
    ASSERT_OK(link_.Send());
    ASSERT_OK(link_.Deliver());
  }
  ExpectToConverge();
  EXPECT_EQ(link_.full_syncs(), 1);
}

TEST_F(StreamTest, VerifyNamesEachKeyThatDiffersAndHow) {
  primary_.Run({"MSET", "same", "1", "missing", "1", "changed", "1", "deadline", "1"});
  ASSERT_OK(link_.CatchUp());
  Accessor accessor = Accessor::ForReplay(replica_->store());
  for (const Change& damage :
       {Change{.effect = Effect::kDelete, .key = "missing"},
        Change{.effect = Effect::kPut, .key = "extra", .value = "1"},
        Change{.effect = Effect::kPut, .key = "changed", .value = "2"},
        Change{.effect = Effect::kDeadline, .key = "deadline", .deadline_ms = 1}}) {
    Transaction transaction(accessor, kAllStripes);
    ASSERT_TRUE(ApplyChange(transaction, damage));
  }

  Verifier& verifier = replica_->applier().verifier();
  ASSERT_OK(verifier.Begin());
  for (int round = 0; round < 2; ++round) {
    link_.Probe();
    primary_.Run({"INCR", "same"});
    ASSERT_OK(link_.CatchUp());
  }
  const v1::VerifyResponse report = ValueOf(verifier.TakeResult().value());
  std::map<std::string, v1::DifferenceKind> named;
  for (const v1::Difference& found : report.differences()) named[found.key()] = found.kind();
  EXPECT_EQ(named, (decltype(named){{"missing", v1::DIFFERENCE_KIND_MISSING},
                                    {"extra", v1::DIFFERENCE_KIND_EXTRA},
                                    {"changed", v1::DIFFERENCE_KIND_VALUE},
                                    {"deadline", v1::DIFFERENCE_KIND_DEADLINE}}));
}

TEST_F(StreamTest, NodeThatFollowsItselfOrACycleIsToldSo) {
  EXPECT_THAT(MemoryLink(replica_, replica_).Connect(),
              IsError(StatusCode::kFailedPrecondition, "this node itself"));
  MemoryNode third(clock_, kReplica, {}, /*seed=*/2);
  ASSERT_OK(link_.CatchUp());
  ASSERT_OK(MemoryLink(replica_, third).CatchUp());
  link_.Cut();
  ASSERT_OK(primary_->roles().Change(replica_->options().primary));
  EXPECT_THAT(MemoryLink(third, primary_).Connect(),
              IsError(StatusCode::kFailedPrecondition, "cycle"));
}

TEST_F(StreamTest, ReplicaKeepsItsDataFromAPrimaryThatRestartedEmptyUntilItIsToldToFollow) {
  primary_.Run({"SET", "key", "1"});
  ASSERT_OK(link_.CatchUp());
  link_.Cut();
  primary_.disk().Restore({});
  ASSERT_OK(primary_.Restart());
  EXPECT_THAT(link_.CatchUp(), IsError(StatusCode::kFailedPrecondition, "explicit REPLICAOF"));
  EXPECT_EQ(replica_.Run({"GET", "key"}), "1");

  ASSERT_OK(replica_->roles().Change(replica_->options().primary));
  ExpectToConverge();
}

TEST_F(StreamTest, DelayReleasesNothingEarlyAndLittleLateHoweverDenseTheArrivals) {
  constexpr int64_t kDelayTicks = 20'000;
  FaultControls& faults = replica_->applier().faults();
  faults.SetDelay(Milliseconds(kDelayTicks));
  for (int64_t tick = 1; tick <= 3 * kDelayTicks; ++tick) {
    clock_.Advance(Milliseconds(1));
    faults.OnArrival(tick, std::nullopt);
    const auto released = static_cast<int64_t>(faults.Release().sequence);
    ASSERT_LE(released, std::max<int64_t>(tick - kDelayTicks, 0));
    ASSERT_GE(released, tick - kDelayTicks - kDelayTicks / 1'000);
  }
  faults.SetDelay(absl::ZeroDuration());
  const FaultControls::Released released = faults.Release();
  EXPECT_EQ(released.wait, absl::InfiniteDuration());
  EXPECT_EQ(released.sequence, 3 * kDelayTicks);
}

TEST_F(StreamTest, LagNeverOverstatesFreshnessAfterALongPause) {
  constexpr int64_t kProbes = 20'000;
  Lag& measured = replica_->applier().lag();
  for (int64_t i = 1; i <= kProbes; ++i) measured.OnEcho(i, Milliseconds(i));
  EXPECT_EQ(measured.fresh_as_of(), std::nullopt);
  for (int64_t applied = 1; applied <= kProbes; ++applied) {
    measured.OnApplied(applied);
    ASSERT_LE(measured.fresh_as_of().value(), Milliseconds(applied));
  }
  EXPECT_EQ(measured.fresh_as_of(), Milliseconds(kProbes));
}

TEST(PrimaryClockTest, StepsBackOnlyAsFarAsTheRoundTripCannotExplain) {
  ManualClock local;
  PrimaryClock clock(local);
  EXPECT_EQ(clock.UnixMicros(), local.UnixMicros());
  clock.Observe(5'000'000, Milliseconds(1));
  local.Advance(absl::Seconds(1));
  local.StepWallClock(absl::Hours(1));
  EXPECT_EQ(clock.UnixMillis(), 6'000);
  clock.Observe(5'900'000, Milliseconds(150));
  EXPECT_EQ(clock.UnixMillis(), 6'000);
  clock.Observe(2'000'000, Milliseconds(10));
  EXPECT_EQ(clock.UnixMillis(), 2'010);
  clock.Observe(9'000'000, Milliseconds(10));
  EXPECT_EQ(clock.UnixMillis(), 9'000);
}

}  // namespace
}  // namespace lapse
