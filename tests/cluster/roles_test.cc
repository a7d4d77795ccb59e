// Chains, REPLICAOF, and what a primary asks of its replicas.
#include <string>

#include "absl/strings/str_cat.h"
#include "tests/cluster/relay.h"
#include "tests/cluster/test_node.h"
#include "tests/cluster/writers.h"

namespace lapse::cluster {
namespace {

using ::testing::StartsWith;

void Follow(TestNode& node, const TestNode& primary) {
  node.Do("REPLICAOF grpc://" + primary->address());
}

bool LinkErrorHas(TestNode& replica, const std::string& text) {
  return replica.Info("master_link_error").find(text) != std::string::npos;
}

TEST(ChainTest, LastReplicaSyncsUnderWritesAndResumesAfterEachNodeAboveItIsKilled) {
  TestNode primary;
  primary.Fill(3000);
  TestNode middle(primary->ReplicaFlags());
  TestNode last(TestNode::NotStarted{});
  {
    const Writer writer(primary->port(), 1);
    last.Start(middle->ReplicaFlags());
    writer.AwaitWrites(200);
    CatchUp(middle, primary);
    middle.Restart(SIGKILL);
    CatchUp(last, primary);
    primary.Stop(SIGKILL);
  }
  primary.Start();
  primary.Do("SET brief v PX 1");
  AWAIT(primary.Number("expired_keys") == 1);
  EXPECT_TRUE(Converges(last, primary));
  EXPECT_EQ(middle.Number("sync_full") + primary.Number("sync_full"), 0);
}

TEST(ChainTest, FullSyncOfTheMiddleReachesTheLastReplica) {
  const TestNode first;
  TestNode second;
  second.Do("SET k second");
  const Words flags = {"--appendonly", "no"};
  TestNode middle(first->ReplicaFlags(flags));
  const TestNode last(middle->ReplicaFlags(flags));
  Follow(middle, second);
  EXPECT_TRUE(Converges(last, second));
}

TEST(RoleTest, PromotedReplicaExpiresAtOnceAndTheOthersResumeFromIt) {
  TestNode old({"--active-expire-mode", "off"});
  TestNode heir(old->ReplicaFlags());
  TestNode sibling(old->ReplicaFlags());
  const TestNode chained(heir->ReplicaFlags());
  old.Fill(100, 32, "PX 1");
  old.Do("SET n 1");
  CatchUp(sibling, old);
  CatchUp(chained, old);
  old.Stop(SIGKILL);

  EXPECT_EQ(heir.Ask("REPLICAOF NO ONE"), "+OK");
  AWAIT(heir.Number("expired_keys_active") == 100);
  EXPECT_EQ(heir.Ask("INCR n"), ":2");
  EXPECT_EQ(sibling.Run({"REPLICAOF", "127.0.0.1", absl::StrCat(heir->port())}), "+OK");
  old.Start(heir->ReplicaFlags());
  EXPECT_TRUE(Converges(old, heir));
  EXPECT_TRUE(Converges(sibling, heir));
  EXPECT_TRUE(Converges(chained, heir));
  EXPECT_EQ(heir.Number("sync_full"), 1) << "Only the chained replica's first sync was a full one.";
}

TEST(RoleTest, PromotionAppliesWhatAPausedReplicaHadReceived) {
  TestNode primary;
  TestNode replica(primary->ReplicaFlags());
  Must(replica->admin().PauseReplica());
  primary.Do("SET n 1");
  AWAIT(replica.Status().upstream->received.sequence == 1);
  EXPECT_EQ(Must(replica->client().Command({"REPLICAOF", "NO", "ONE"})).bytes, "OK");
  EXPECT_EQ(replica.Ask("INCR n"), ":2");
  replica.Stop(SIGKILL);
  replica.Start();
  EXPECT_EQ(replica.Ask("GET n"), "$2");
}

TEST(RoleTest, PrimaryThatWroteOnAfterASplitIsResyncedAndSoIsItsReplica) {
  TestNode old;
  TestNode heir(old->ReplicaFlags());
  const TestNode loyal(old->ReplicaFlags());
  old.Do("SET shared 1");
  CatchUp(heir, old);
  heir.Do("REPLICAOF NO ONE");
  heir.Do("SET true 1");
  old.Do("SET stray 1");
  CatchUp(loyal, old);
  Follow(old, heir);
  EXPECT_THAT(old.Ask("SET stray 2"), StartsWith("-READONLY"));
  CatchUp(old, heir);
  EXPECT_EQ(old.Ask("MGET shared stray true"), "[$1, nil, $1]");
  EXPECT_EQ(heir.Number("sync_full"), 1);
  EXPECT_TRUE(Converges(loyal, heir));
}

TEST(RoleTest, CycleIsNamedAndPromotingOneOfItsNodesEndsIt) {
  TestNode first;
  first.Do("SET k v");
  TestNode second(first->ReplicaFlags());
  Follow(first, second);
  AWAIT(LinkErrorHas(first, "cycle") || LinkErrorHas(second, "cycle"));
  second.Do("REPLICAOF NO ONE");
  second.Do("APPEND k w");
  EXPECT_TRUE(Converges(first, second));
  EXPECT_EQ(first.Ask("GET k"), "$vw");
  EXPECT_EQ(second.Number("sync_full"), 0);
}

TEST(RoleTest, BadAddressChangesNothingAndAWrongOneCanBeUndone) {
  TestNode node;
  node.Do("SET n 1");
  for (const char* line : {"REPLICAOF 127.0.0.1", "REPLICAOF 127.0.0.1 0", "REPLICAOF ''",
                           "REPLICAOF 127.0.0.1 x", "REPLICAOF NO ONE ELSE", "REPLICAOF NO"}) {
    EXPECT_THAT(node.Ask(line), StartsWith("-ERR")) << line;
  }
  EXPECT_EQ(node.Ask("REPLICAOF NO ONE"), "+OK");
  EXPECT_EQ(node.Status().position.epoch_number, 1);
  Follow(node, node);
  AWAIT(LinkErrorHas(node, "this node itself"));
  node.resp().Send("REPLICAOF NO ONE\r\nINCR n\r\n");
  EXPECT_EQ(node.resp().Read().text, "+OK");
  EXPECT_EQ(node.resp().Read().text, ":2");
}

TEST(WaitTest, CountsTheReplicasThatHaveAppliedTheConnectionsWrites) {
  TestNode primary;
  TestNode quick(primary->ReplicaFlags());
  TestNode slow(primary->ReplicaFlags());
  Must(slow->admin().PauseReplica());
  primary.Do("SET k v");
  EXPECT_EQ(primary.Ask("WAIT 1 0"), ":1");
  EXPECT_EQ(quick.Ask("GET k"), "$v");
  EXPECT_EQ(primary.Ask("WAIT 2 20"), ":1");
  EXPECT_EQ(Must(primary->client().Command({"WAIT", "2", "20"})).integer, 1);
  EXPECT_EQ(RespClient(primary->port()).Ask("WAIT 2 0"), ":2") << "It has written nothing.";
  EXPECT_THAT(primary.Ask("WAIT 1 -1"), StartsWith("-ERR timeout is negative"));
  EXPECT_THAT(quick.Ask("WAIT 0 0"), StartsWith("-ERR WAIT cannot be used with replica"));

  RespClient& client = primary.resp();
  client.Send("PING\r\nWAIT 2 0\r\nWAIT 3 0\r\n");
  EXPECT_EQ(client.Read().text, "+PONG");
  Must(slow->admin().ResumeReplica());
  EXPECT_EQ(client.Read().text, ":2");
  EXPECT_EQ(slow.Ask("GET k"), "$v");
  Must(primary->client().Command({"REPLICAOF", "grpc://" + quick->address()}));
  EXPECT_THAT(client.Read().text, StartsWith("-UNBLOCKED"));
}

TEST(MinReplicasTest, WritesAreRefusedWhileTooFewReplicasAreLinkedOrKeepUp) {
  TestNode primary({"--min-replicas-to-write", "1", "--min-replicas-max-lag", "1"});
  const auto refuses = [&] { return primary.Ask("INCR n").starts_with("-NOREPLICAS"); };
  EXPECT_TRUE(refuses());
  EXPECT_EQ(primary->client().Set("k", "v").status().code(), absl::StatusCode::kUnavailable);
  EXPECT_EQ(primary.Ask("DBSIZE"), ":0");
  TestNode replica(primary->ReplicaFlags());
  AWAIT(!refuses());

  Must(replica->admin().PauseReplica());
  AWAIT(refuses());
  Must(replica->admin().ResumeReplica());
  AWAIT(!refuses());

  replica.Stop(SIGKILL);
  AWAIT(refuses());
  primary.Do("CONFIG SET min-replicas-max-lag 0");
  EXPECT_FALSE(refuses());
}

TEST(ServeStaleDataTest, NoRefusesReadsWhileTheLinkIsDown) {
  TestNode primary;
  primary.Do("SET k v");
  Relay relay(primary->grpc_port());
  TestNode replica(relay.ReplicaFlags({"--replica-serve-stale-data", "no"}));
  EXPECT_EQ(replica.Ask("GET k"), "$v");
  relay.Cut();
  AWAIT(replica.Info("master_link_status") == "down");
  EXPECT_THAT(replica.Ask("GET k"), StartsWith("-MASTERDOWN"));
  EXPECT_EQ(replica->client().Get("k").status().code(), absl::StatusCode::kUnavailable);
  replica.Do("CONFIG SET replica-serve-stale-data yes");
  EXPECT_EQ(replica.Ask("GET k"), "$v");
  replica.Do("CONFIG SET replica-serve-stale-data no");
  relay.Mend();
  AWAIT(replica.Ask("GET k") == "$v");
}

}  // namespace
}  // namespace lapse::cluster
