// Expiry on a primary, and what a replica shows until it has applied the result.
#include <string>

#include "tests/cluster/relay.h"
#include "tests/cluster/test_node.h"

namespace lapse::cluster {
namespace {

using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

// With it a key stays due for as long as a test needs.
Words NoActiveExpiry() { return {"--active-expire-mode", "off"}; }

void AwaitReceipt(const TestNode& replica, const TestNode& primary) {
  const uint64_t sequence = primary.Status().position.sequence;
  AWAIT(replica.Status().upstream->received.sequence >= sequence);
}

absl::Duration Lag(const TestNode& replica) {
  return replica.Status().upstream->lag.value_or(-absl::InfiniteDuration());
}

TEST(ExpiryTest, ActiveModesRemoveKeysThatNoOneTouches) {
  for (const char* mode : {"exact", "sampled"}) {
    SCOPED_TRACE(mode);
    TestNode primary({"--active-expire-mode", mode});
    TestNode replica(primary->ReplicaFlags());
    for (const char* database : {"0", "15"}) {
      primary.Run({"SELECT", database});
      primary.Do("SET lasting v EX 100000");
      primary.Fill(500, 32, "PX 20");
    }
    AWAIT(primary.Status().keys == 2);
    EXPECT_EQ(primary.Number("expired_keys_active"), 1000);
    EXPECT_EQ(primary.Number("expired_keys"), 1000);
    // No request comes that could push the DELs out.
    AWAIT(replica.Status().position.sequence == 2002);
    EXPECT_EQ(replica.Status().keys, 2);
    EXPECT_EQ(replica.Number("expired_keys"), 0);
  }
}

TEST(ExpiryTest, ModeOffRemovesAKeyOnlyWhenItIsTouched) {
  TestNode primary(NoActiveExpiry());
  primary.Fill(10, 32, "PX 1");
  OutliveTtl(300);  // Several cycles of the sampled mode.
  EXPECT_EQ(primary.Ask("KEYS *"), "[]");
  EXPECT_EQ(primary.Ask("DBSIZE"), ":10");
  EXPECT_EQ(primary.Ask("GET key:0"), "nil");
  EXPECT_EQ(primary.Ask("DEL key:1"), ":0");
  EXPECT_EQ(primary.Ask("PERSIST key:2"), ":0");
  EXPECT_EQ(primary.Ask("DBSIZE"), ":7");
  EXPECT_EQ(primary.Number("expired_keys_lazy"), 3);
  primary.Do("CONFIG SET active-expire-mode exact");
  AWAIT(primary.Ask("DBSIZE") == ":0");
}

TEST(ExpiryTest, WriteToADueKeyStartsFromNothingOnBothNodes) {
  TestNode primary(NoActiveExpiry());
  TestNode replica(primary->ReplicaFlags());
  for (const char* key : {"hits", "text", "range", "kept"}) primary.Run({"PSETEX", key, "1", "41"});
  OutliveTtl(1);
  EXPECT_EQ(primary.Ask("INCRBY hits 0"), ":0");
  EXPECT_EQ(primary.Ask("APPEND text x"), ":1");
  EXPECT_EQ(primary.Ask("SETRANGE range 0 x"), ":1");
  EXPECT_EQ(primary.Ask("SET kept x KEEPTTL GET"), "nil");
  EXPECT_EQ(primary.Ask("MGET hits text range kept"), "[$0, $x, $x, $x]");
  EXPECT_EQ(primary.Info("db0"), "keys=4,expires=0,avg_ttl=0");
  EXPECT_TRUE(Converges(replica, primary));
}

TEST(ExpiryTest, DumpLogShowsEachDelWithItsReasonOnBothNodes) {
  TestNode primary(NoActiveExpiry());
  TestNode replica(primary->ReplicaFlags());
  for (const char* line : {"SET lazy v PX 1", "SET active v PX 1", "SET deleted v", "DEL deleted",
                           "SET now v", "EXPIRE now 0", "DEL absent", "SET absent v XX"}) {
    primary.Do(line);
  }
  OutliveTtl(1);
  primary.Do("GET lazy");
  primary.Do("CONFIG SET active-expire-mode exact");
  AWAIT(primary.Ask("DBSIZE") == ":0");
  CatchUp(replica, primary);
  EXPECT_EQ(replica.Ask("DBSIZE"), ":0");
  for (const std::string& dump : {primary.DumpLog(), replica.DumpLog()}) {
    EXPECT_THAT(dump, ContainsRegex(R"(SET db=0 "lazy" "v" deadline=2.*)"
                                    R"(DEL db=0 "deleted" reason=client.*)"
                                    R"(DEL db=0 "now" reason=expired.*)"
                                    R"(DEL db=0 "lazy" reason=expired deadline=2.*)"
                                    R"(DEL db=0 "active" reason=expired deadline=2)"));
    EXPECT_THAT(dump, Not(HasSubstr("absent")));
  }
}

TEST(StaleReadTest, PausedReplicaServesAnExpiredKeyUntilItStepsOverTheDel) {
  TestNode primary;
  TestNode replica(primary->ReplicaFlags({"--replica-expired-reads", "serve"}));
  Must(replica->admin().PauseReplica());
  primary.Do("SET k stale PX 1");
  AWAIT(primary.Ask("GET k") == "nil");
  AwaitReceipt(replica, primary);
  EXPECT_EQ(replica.Ask("GET k"), "nil");

  EXPECT_THAT(Must(replica->admin().StepReplica()).records, ElementsAre(HasSubstr("SET")));
  AWAIT(replica.Ask("GET k") == "$stale" && replica.Number("due_reads_served") > 0);
  EXPECT_EQ(replica.Ask("PTTL k"), ":0");

  EXPECT_THAT(Must(replica->admin().StepReplica()).records,
              ElementsAre(HasSubstr(R"(DEL db=0 "k" reason=expired)")));
  EXPECT_EQ(replica.Ask("GET k"), "nil");
  EXPECT_EQ(replica.Ask("DBSIZE"), ":0");
}

TEST(StaleReadTest, HidingReplicaHoldsADueKeyThatOnlyCountsShow) {
  TestNode primary(NoActiveExpiry());
  TestNode replica(primary->ReplicaFlags());
  primary.Do("SET k v PX 1");
  CatchUp(replica, primary);
  AWAIT(replica.Ask("GET k") == "nil");
  const std::pair<const char*, const char*> reads[] = {
      {"EXISTS k", ":0"},  {"TTL k", ":-2"},    {"TYPE k", "+none"},
      {"STRLEN k", ":0"},  {"KEYS *", "[]"},    {"SCAN 0 COUNT 1000", "[$0, []]"},
      {"MGET k", "[nil]"}, {"RANDOMKEY", "$k"}, {"DBSIZE", ":1"},
  };
  for (const auto& [line, reply] : reads) EXPECT_EQ(replica.Ask(line), reply) << line;
  EXPECT_GT(replica.Status().upstream->due_reads_hidden, 0);

  replica.Do("CONFIG SET replica-expired-reads serve");
  EXPECT_EQ(replica.Ask("GET k"), "$v");
  EXPECT_EQ(replica.Ask("KEYS *"), "[$k]");
  primary.Do("GET k");
  AWAIT(replica.Ask("DBSIZE") == ":0");
}

TEST(StaleReadTest, HidingDoesNotHelpWithAKeyThatWasDeletedOrShortened) {
  TestNode primary;
  TestNode replica(primary->ReplicaFlags());
  primary.Do("MSET deleted v shortened v");
  CatchUp(replica, primary);
  Must(replica->admin().PauseReplica());
  primary.Do("DEL deleted");
  primary.Do("PEXPIRE shortened 1");
  AWAIT(primary.Ask("DBSIZE") == ":0");
  AwaitReceipt(replica, primary);
  EXPECT_EQ(replica.Ask("MGET deleted shortened"), "[$v, $v]");
  Must(replica->admin().ResumeReplica());
  EXPECT_TRUE(Converges(replica, primary));
}

TEST(StaleReadTest, CutOffReplicaKeepsEveryDueKeyThroughReadsAndARestart) {
  TestNode primary(NoActiveExpiry());
  Relay relay(primary->grpc_port());
  TestNode replica(relay.ReplicaFlags());
  primary.Fill(200, 32, "PX 1");
  CatchUp(replica, primary);
  relay.Cut();
  AWAIT(replica.Info("master_link_status") == "down");
  primary.Do("CONFIG SET active-expire-mode exact");
  AWAIT(primary.Ask("DBSIZE") == ":0");

  for (const char* mode : {"sampled", "exact"}) {
    replica.Stop();
    replica.Launch(relay.ReplicaFlags({"--active-expire-mode", mode}));
    AWAIT(replica.Ask("PING") == "+PONG");
    OutliveTtl(300);
    for (int i = 0; i < 200; ++i) EXPECT_EQ(replica.Ask("GET key:" + std::to_string(i)), "nil");
    replica.Do("SCAN 0 COUNT 1000");
    replica.Do("RANDOMKEY");
    EXPECT_EQ(replica.Ask("DBSIZE"), ":200");
    EXPECT_EQ(replica.Number("expired_keys"), 0);
  }
  relay.Mend();
  AWAIT(replica.Ask("DBSIZE") == ":0");
}

TEST(FaultControlTest, StepAppliesWholeWritesAndNoMoreThanHaveArrived) {
  TestNode primary;
  TestNode replica(primary->ReplicaFlags());
  EXPECT_EQ(replica->admin().StepReplica().status().code(), absl::StatusCode::kFailedPrecondition);
  EXPECT_EQ(Must(replica->admin().PauseReplica()).sequence, 0);
  for (const char* line : {"MSET a 1 b 1", "INCR a", "INCR a"}) primary.Do(line);
  AwaitReceipt(replica, primary);
  EXPECT_TRUE(replica.Status().upstream->paused);
  EXPECT_EQ(Must(replica->admin().StepReplica()).position.sequence, 2);
  EXPECT_EQ(replica.Ask("MGET a b"), "[$1, $1]");
  EXPECT_EQ(Must(replica->admin().StepReplica(100)).applied, 2);
  EXPECT_EQ(Must(replica->admin().StepReplica()).applied, 0);
  EXPECT_EQ(replica.Ask("GET a"), "$3");
}

TEST(FaultControlTest, PausedReplicaKeepsItsDataWhileAFullSyncWaits) {
  TestNode primary({"--appendonly", "no"});
  primary.Do("SET old 1");
  TestNode replica(primary->ReplicaFlags({"--appendonly", "no"}));
  Must(replica->admin().PauseReplica());
  primary.Restart();
  primary.Do("SET new 1");
  AWAIT(replica.Status().upstream->error.find("resumed") != std::string::npos);
  EXPECT_EQ(replica.Ask("KEYS *"), "[$old]");
  Must(replica->admin().ResumeReplica());
  EXPECT_TRUE(Converges(replica, primary));
}

TEST(FaultControlTest, DelayHoldsRecordsUntilItPassesOrIsLowered) {
  TestNode primary;
  TestNode replica(primary->ReplicaFlags({"--replica-apply-delay-ms", "3600000"}));
  primary.Do("SET k 1");
  AwaitReceipt(replica, primary);
  AWAIT(primary.Status().replicas.at(0).lag > absl::Milliseconds(200));
  EXPECT_EQ(replica.Ask("GET k"), "nil");

  Must(replica->admin().SetOptions({{"replica-apply-delay-ms", "100"}}));
  EXPECT_EQ(replica.Status().upstream->apply_delay, absl::Milliseconds(100));
  primary.Fill(2000);  // A delay for each record in turn would outlast the test's patience.
  EXPECT_TRUE(Converges(replica, primary));
  AWAIT(Lag(replica) >= absl::ZeroDuration());
  EXPECT_GE(Lag(replica), absl::Milliseconds(100));
  AWAIT(primary.Status().replicas.at(0).lag == absl::ZeroDuration());
}

TEST(LagTest, GrowsWhileThePrimaryHangsOrTheLinkIsCutOrTheReplicaIsPaused) {
  constexpr absl::Duration kNoticeable = absl::Milliseconds(400);
  TestNode primary;
  Relay relay(primary->grpc_port());
  TestNode replica(relay.ReplicaFlags());
  const auto is_fresh = [&] { return absl::AbsDuration(Lag(replica)) < kNoticeable / 2; };
  AWAIT(is_fresh());

  primary.Freeze();
  AWAIT(Lag(replica) > kNoticeable);
  EXPECT_EQ(replica.Info("master_link_status"), "up");
  primary.Thaw();
  AWAIT(is_fresh());

  relay.Cut();
  AWAIT(Lag(replica) > kNoticeable);
  EXPECT_GE(replica.Number("replica_lag_ms"), absl::ToInt64Milliseconds(kNoticeable));
  relay.Mend();
  AWAIT(is_fresh());

  Must(replica->admin().PauseReplica());
  primary.Do("SET k v");
  AWAIT(Lag(replica) > kNoticeable);
  Must(replica->admin().ResumeReplica());
  AWAIT(is_fresh());
}

}  // namespace
}  // namespace lapse::cluster
