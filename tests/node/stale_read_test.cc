// The gap between a primary that expires keys and a replica that only follows its log.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "node/commands/all_commands.h"
#include "replication/format/record.h"
#include "tests/support/manual_clock.h"
#include "tests/support/memory_link.h"
#include "tests/support/memory_node.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

using absl::Milliseconds;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

class StaleReadTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_OK(link_.CatchUp()); }

  void SetExpiredReads(const std::string& mode) {
    ASSERT_EQ(replica_.Run({"CONFIG", "SET", "replica-expired-reads", mode}), "+OK");
  }

  void Replicate(const Words& command) {
    primary_.Run(command);
    ASSERT_OK(link_.CatchUp());
  }

  // Applies one group, and describes its records.
  std::vector<std::string> Step() {
    std::vector<std::string> records;
    EXPECT_OK(replica_->applier().Step(
        1, [&](uint64_t, const Change& change) { records.push_back(Describe(change)); }));
    return records;
  }

  ManualClock clock_;
  MemoryNode primary_{clock_, kPrimary};
  MemoryNode replica_{clock_, kReplica};
  MemoryLink link_{primary_, replica_};
};

TEST_F(StaleReadTest, ServingReplicaAnswersWithAnExpiredKeyUntilItAppliesTheDel) {
  SetExpiredReads("serve");
  Replicate({"SET", "session", "secret", "PX", "500"});
  replica_->applier().faults().Pause();

  clock_.Advance(Milliseconds(501));
  primary_.ExpireDueKeys();
  ASSERT_OK(link_.CatchUp());
  EXPECT_EQ(primary_.Run({"GET", "session"}), "(nil)");
  EXPECT_EQ(replica_.Run({"GET", "session"}), "secret");
  EXPECT_EQ(replica_.Run({"PTTL", "session"}), ":0");
  EXPECT_THAT(replica_.Run({"INFO"}), HasSubstr("served:2\r\n"));

  EXPECT_THAT(Step(), ElementsAre(StartsWith(R"(DEL db=0 "session" reason=expired)")));
  EXPECT_EQ(replica_.Run({"GET", "session"}), "(nil)");
  EXPECT_THAT(Step(), IsEmpty());
}

TEST_F(StaleReadTest, HidingReplicaHoldsAnExpiredKeyThatOnlyItsCountShows) {
  Replicate({"SET", "session", "secret", "PX", "500"});
  replica_->applier().faults().Pause();

  clock_.Advance(Milliseconds(501));
  primary_.ExpireDueKeys();
  ASSERT_OK(link_.CatchUp());
  EXPECT_EQ(replica_.Run({"GET", "session"}), "(nil)");
  EXPECT_EQ(replica_.Run({"PTTL", "session"}), ":-2");
  EXPECT_EQ(replica_.Run({"KEYS", "*"}), "*0");
  EXPECT_EQ(primary_.Run({"DBSIZE"}), ":0");
  EXPECT_EQ(replica_.Run({"DBSIZE"}), ":1");

  Step();
  EXPECT_EQ(replica_.Run({"DBSIZE"}), ":0");
}

TEST_F(StaleReadTest, HidingReplicaIsStillWrongAboutKeysThatWereDeletedShortenedOrExtended) {
  Replicate({"SET", "deleted", "d"});
  Replicate({"SET", "shortened", "s", "EX", "60"});
  Replicate({"SET", "extended", "e", "PX", "100"});
  replica_->applier().faults().Pause();
  Replicate({"DEL", "deleted"});
  Replicate({"PEXPIRE", "shortened", "100"});
  Replicate({"EXPIRE", "extended", "60"});
  clock_.Advance(Milliseconds(101));

  const Words read = {"MGET", "deleted", "shortened", "extended"};
  for (const char* stale : {"*3 d s (nil)", "*3 (nil) s (nil)", "*3 (nil) (nil) (nil)"}) {
    EXPECT_EQ(replica_.Run(read), stale);
    Step();
  }
  EXPECT_EQ(replica_.Run(read), "*3 (nil) (nil) e");
  EXPECT_EQ(primary_.Run(read), "*3 (nil) (nil) e");
}

TEST_F(StaleReadTest, WithoutActiveExpiryTheGapLastsUntilThePrimaryIsAskedForTheKey) {
  SetExpiredReads("serve");
  primary_.Run({"CONFIG", "SET", "active-expire-mode", "off"});
  Replicate({"SET", "session", "secret", "PX", "1"});
  clock_.Advance(absl::Hours(24));
  primary_.ExpireDueKeys();
  ASSERT_OK(link_.CatchUp());
  EXPECT_EQ(replica_.Run({"GET", "session"}), "secret");
  Replicate({"EXISTS", "session"});
  EXPECT_EQ(replica_.Run({"GET", "session"}), "(nil)");
}

TEST_F(StaleReadTest, CutOffReplicaHoldsEveryDueKeyHoweverLongItWaitsAndHoweverOftenItIsRead) {
  constexpr int kKeys = 200;
  for (int i = 1; i <= kKeys; ++i) Replicate({"PSETEX", std::to_string(i), std::to_string(i), "v"});
  const Keyspace held = replica_.Contents();
  ASSERT_EQ(held.size(), kKeys);
  link_.Cut();

  for (int round = 0; round < 12; ++round) {
    clock_.Advance(absl::Hours(24 * 365));
    if (round == 6) {
      ASSERT_OK(replica_.Restart());
    }
    const bool serves = round % 2 == 0;
    SetExpiredReads(serves ? "serve" : "hide");
    replica_.Run({"CONFIG", "SET", "active-expire-mode", round % 4 < 2 ? "exact" : "sampled"});
    replica_.ExpireDueKeys();
    replica_.Apply();
    replica_->Maintain();
    for (int i = 1; i <= kKeys; ++i) {
      const std::string key = std::to_string(i);
      ASSERT_EQ(replica_.Run({"GET", key}), serves ? "v" : "(nil)");
      for (const char* read : {"TTL", "EXISTS", "TYPE", "STRLEN", "MGET"}) {
        replica_.Run({read, key});
      }
      replica_.Run({"RANDOMKEY"});
    }
    replica_.Run({"SCAN", "0", "COUNT", "1000"});
    replica_.Run({"KEYS", "*"});
    ASSERT_TRUE(SameKeyspace(replica_.Contents(), held));
    ASSERT_EQ(replica_->log().last_sequence(), kKeys);
  }

  primary_.ExpireDueKeys();
  ASSERT_OK(link_.CatchUp());
  EXPECT_EQ(replica_.Run({"DBSIZE"}), ":0");
}

TEST_F(StaleReadTest, NoCommandChangesAReplicasData) {
  Replicate({"SET", "1", "1", "PX", "1"});
  clock_.Advance(absl::Seconds(1));
  const Keyspace held = replica_.Contents();
  for (const Command& command : AllCommands().rows()) {
    Words words(std::abs(command.arity), "1");
    words[0] = command.name;
    replica_.Run({"SELECT", "0"});
    EXPECT_EQ(replica_.Run(words).starts_with("-READONLY"), command.writes()) << command.name;
  }
  EXPECT_TRUE(SameKeyspace(replica_.Contents(), held));
}

TEST_F(StaleReadTest, RecordsThatAreAppliedLateHaveTheEffectThatTheyHadInTime) {
  replica_->applier().faults().Pause();
  Replicate({"SET", "renewed", "1", "PX", "10"});
  Replicate({"APPEND", "renewed", "2"});
  Replicate({"PERSIST", "renewed"});
  Replicate({"SET", "counter", "41", "PX", "10"});
  clock_.Advance(absl::Hours(1));
  Replicate({"INCR", "counter"});
  for (int i = 0; i < 4; ++i) Step();
  EXPECT_THAT(Step(), ElementsAre(HasSubstr("reason=expired"), R"(SET db=0 "counter" "1")"));
  EXPECT_EQ(replica_.Run({"MGET", "renewed", "counter"}), "*2 12 1");
}

TEST_F(StaleReadTest, ReplicaJudgesDeadlinesByThePrimarysClock) {
  for (const absl::Duration skew : {absl::Hours(1), -absl::Hours(1)}) {
    ManualClock own_clock;
    own_clock.StepWallClock(skew);
    MemoryNode replica(own_clock, kReplica);
    primary_.Run({"SET", "key", "v", "PX", "500"});
    ASSERT_OK(MemoryLink(primary_, replica).CatchUp());
    EXPECT_EQ(replica.Run({"PTTL", "key"}), ":500");
    own_clock.Advance(Milliseconds(501));
    EXPECT_EQ(replica.Run({"GET", "key"}), "(nil)");
  }
}

TEST_F(StaleReadTest, PausedReplicaKeepsItsDataWhileAFullSyncWaits) {
  Replicate({"SET", "key", "old"});
  EXPECT_THAT(replica_->applier().Step(1, {}).status(),
              IsError(absl::StatusCode::kFailedPrecondition, "not paused"));
  replica_->applier().faults().Pause();
  link_.Cut();
  ASSERT_OK(primary_.Restart(kPrimary, {"--appendonly", "no"}));
  replica_->roles().may_be_wiped() = true;
  Replicate({"SET", "key", "new"});
  EXPECT_EQ(replica_.Run({"GET", "key"}), "old");
  replica_->applier().faults().Resume();
  ASSERT_OK(link_.CatchUp());
  EXPECT_EQ(replica_.Run({"GET", "key"}), "new");
}

}  // namespace
}  // namespace lapse
