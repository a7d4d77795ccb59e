// How a replica gets its data, and gets it back after faults.
#include <filesystem>
#include <string>

#include "absl/strings/str_cat.h"
#include "tests/cluster/relay.h"
#include "tests/cluster/test_node.h"
#include "tests/cluster/writers.h"

namespace lapse::cluster {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

// More than sockets and gRPC buffer, so that a choked relay holds a snapshot in the middle.
void FillThreeDatabases(TestNode& primary) {
  for (const char* database : {"2", "1", "0"}) {
    primary.Run({"SELECT", database});
    primary.Fill(3000, 2000);
    ASSERT_EQ(primary.Run({"SET", "large", Noise(6 * kMiB)}), "+OK");
  }
}

TEST(ReplicationTest, BothEndsDescribeTheLink) {
  TestNode primary;
  const std::string port = absl::StrCat(primary->port());
  TestNode replica({"--replicaof", "127.0.0.1", port});
  primary.Do("MSET a 1 b 2");
  const std::string replica_port = absl::StrCat(replica->port());
  AWAIT(primary.Ask("ROLE") == "[$master, :2, [[$127.0.0.1, $" + replica_port + ", $2]]]");
  EXPECT_EQ(replica.Ask("ROLE"), "[$slave, $127.0.0.1, :" + port + ", $connected, :2]");
  EXPECT_THAT(primary.Info("slave0"),
              StartsWith("ip=127.0.0.1,port=" + replica_port + ",state=online,offset=2,"));
  EXPECT_EQ(replica.Info("master_link_status"), "up");
  EXPECT_EQ(replica.Info("master_replid"), primary.Info("master_replid"));
  EXPECT_EQ(primary.Status().replicas.at(0).address, replica->address());
  EXPECT_EQ(replica.Status().upstream->address, primary->address());
}

TEST(ReplicationTest, ReplicaRefusesEveryWrite) {
  TestNode primary;
  primary.Do("SET k 1");
  TestNode replica(primary->ReplicaFlags());
  for (const char* line :
       {"SET k 2",         "SETEX k 9 2", "PSETEX k 9 2", "SETNX n 2",    "GETSET k 2",
        "GETDEL k",        "GETEX k",     "MSET k 2",     "MSETNX n 2",   "APPEND k 2",
        "SETRANGE k 0 2",  "INCR k",      "DECR k",       "INCRBY k 2",   "DECRBY k 2",
        "INCRBYFLOAT k 2", "EXPIRE k 0",  "PEXPIRE k 0",  "EXPIREAT k 0", "PEXPIREAT k 0",
        "PERSIST k",       "DEL k",       "UNLINK k",     "DELIFEQ k 1",  "FLUSHDB",
        "FLUSHALL"}) {
    EXPECT_EQ(replica.Ask(line), "-READONLY You can't write against a read only replica.") << line;
  }
  EXPECT_TRUE(Converges(replica, primary));
}

class FullSyncTest : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(AppendOnly, FullSyncTest, testing::Values("yes", "no"),
                         [](const auto& tested) { return tested.param; });

TEST_P(FullSyncTest, SnapshotAndTailTakenUnderWritesGiveEqualData) {
  const Words flags = {"--appendonly", GetParam()};
  TestNode primary(flags);
  FillThreeDatabases(primary);
  Relay relay(primary->grpc_port());
  TestNode replica(TestNode::NotStarted{});
  {
    const Writer first(primary->port(), 1);
    const Writer second(primary->port(), 2);
    relay.Allow(kMiB);
    replica.Launch(relay.ReplicaFlags(flags));
    for (int round = 0; round < 4; ++round) {
      AWAIT(relay.choked() && replica.Info("master_sync_in_progress") == "1");
      EXPECT_THAT(replica.Ask("PING"), StartsWith("-LOADING"));
      EXPECT_THAT(replica.Ask("GET large"), StartsWith("-LOADING"));
      EXPECT_EQ(replica->client().Get("large").status().code(), absl::StatusCode::kUnavailable);
      first.AwaitWrites(300);
      if (round == 2) primary.Do("FLUSHDB");
      relay.Allow(3 * kMiB);
    }
    relay.Mend();
    CatchUp(replica, primary);
    first.AwaitWrites(300);
  }
  EXPECT_TRUE(Converges(replica, primary));
  EXPECT_EQ(primary.Number("sync_full"), 1);
  replica.Restart(SIGKILL);
  EXPECT_TRUE(Converges(replica, primary));
}

TEST_P(FullSyncTest, OneThatIsCutShortStartsAgain) {
  const Words flags = {"--appendonly", GetParam()};
  TestNode primary(flags);
  FillThreeDatabases(primary);
  Relay relay(primary->grpc_port());
  TestNode replica(TestNode::NotStarted{});
  for (const int signal : {SIGKILL, SIGTERM, 0}) {
    relay.Allow(4 * kMiB);
    replica.Launch(relay.ReplicaFlags(flags));
    AWAIT(relay.choked() && replica.Info("master_sync_in_progress") == "1");
    if (signal != 0) {
      EXPECT_EQ(replica.Stop(signal), signal == SIGKILL ? 128 + SIGKILL : 0);
      AWAIT(primary.Number("connected_slaves") == 0);
    }
  }
  relay.Cut();
  AWAIT(replica.Info("master_sync_in_progress") == "0");
  EXPECT_THAT(replica.Ask("DBSIZE"), StartsWith("-LOADING")) << "Half a snapshot is served.";
  primary.Do("DEL key:1 key:2 key:3 large");
  relay.Mend();
  EXPECT_TRUE(Converges(replica, primary));
}

TEST(ReplicationTest, InterruptedFullSyncLeavesTheOldFilesWhole) {
  TestNode primary;
  FillThreeDatabases(primary);
  Relay relay(primary->grpc_port());
  TestNode node;
  node.Fill(100);
  node.Do("SAVE");
  for (const int signal : {SIGKILL, SIGTERM, 0}) {
    SCOPED_TRACE(signal);
    node.Do("INCR in-log");
    const Contents old = node.ReadContents();
    relay.Allow(4 * kMiB);
    node.Run({"REPLICAOF", relay.ReplicaFlags().back()});
    AWAIT(relay.choked() && node.Info("master_sync_in_progress") == "1");
    if (signal == 0) {
      node.Do("REPLICAOF NO ONE");
    } else {
      node.Stop(signal);
      // Or it would take up the sync again.
      ASSERT_TRUE(std::filesystem::remove(node->dir() / "role.lapse"));
      node.Start();
    }
    EXPECT_TRUE(SameContents(old, node.ReadContents()));
    AWAIT(primary.Number("connected_slaves") == 0);
  }
  node.Do("INCR in-log");
  node.Restart(SIGKILL);
  EXPECT_EQ(node.Ask("GET in-log"), "$4");
}

TEST(ReplicationTest, LastWriteArrivesWithNoLaterOneToPushIt) {
  TestNode primary;
  TestNode replica(primary->ReplicaFlags());
  Words request = {"HSET", "hash"};
  for (int i = 0; i < 50; ++i) request.insert(request.end(), {absl::StrCat(i), "v"});
  ASSERT_EQ(primary.Run(request), ":50");
  AWAIT(replica.Ask("HLEN hash") == ":50");
}

TEST(ReplicationTest, ValueAboveEveryMessageLimitArrivesInTheTailAndInASnapshot) {
  const Words flags = {"--grpc-max-message-size", "2mb"};
  TestNode primary(flags);
  const TestNode early(primary->ReplicaFlags(flags));
  ASSERT_EQ(primary.Run({"SET", Noise(3 * kMiB), Noise(6 * kMiB)}), "+OK");
  const TestNode late(primary->ReplicaFlags(flags));
  EXPECT_TRUE(Converges(early, primary));
  EXPECT_TRUE(Converges(late, primary));
  EXPECT_EQ(primary.Number("sync_full"), 2);
  EXPECT_EQ(primary.Number("sync_partial_ok"), 0);
}

TEST(ReplicationTest, ReplicaResumesAfterEachRestartAndCutUnderWrites) {
  TestNode primary;
  primary.Fill(3000);
  Relay relay(primary->grpc_port());
  TestNode replica(relay.ReplicaFlags());
  CatchUp(replica, primary);
  {
    const Writer writer(primary->port(), 1);
    for (const int signal : {SIGTERM, SIGKILL}) {
      writer.AwaitWrites(300);
      replica.Restart(signal);
      relay.Cut();
      AWAIT(replica.Info("master_link_status") == "down");
      writer.AwaitWrites(300);
      relay.Mend();
      CatchUp(replica, primary);
      for (int poll = 0; poll < 100; ++poll) {
        const int64_t silent_s = replica.Number("master_last_io_seconds_ago");
        ASSERT_GE(silent_s, 0);
        ASSERT_LE(silent_s, replica.Number("uptime_in_seconds"));
      }
    }
  }
  EXPECT_TRUE(Converges(replica, primary));
  EXPECT_EQ(primary.Number("sync_full"), 1);
  EXPECT_EQ(primary.Number("sync_partial_ok"), 4);
}

TEST(ReplicationTest, ReplicaResumesAfterItsPrimaryRestarts) {
  TestNode primary;
  TestNode replica(primary->ReplicaFlags());
  for (const int signal : {SIGTERM, SIGKILL, SIGKILL}) {
    primary.Do("INCR restarts");
    CatchUp(replica, primary);
    primary.Fill(500);
    const uint64_t epoch = primary.Status().position.epoch_number;
    primary.Restart(signal);
    primary.Do("APPEND key:1 more");
    EXPECT_TRUE(Converges(replica, primary));
    EXPECT_EQ(replica.Status().position.epoch_number, epoch + 1);
    EXPECT_EQ(primary.Number("sync_full"), 0);
  }
}

TEST(ReplicationTest, PrimaryThatRestartsEmptyWipesAReplicaWithFilesOnlyOnCommand) {
  TestNode primary({"--appendonly", "no"});
  TestNode replica(primary->ReplicaFlags());
  TestNode without_files(primary->ReplicaFlags({"--appendonly", "no"}));
  primary.Do("SET old 1");
  CatchUp(replica, primary);
  CatchUp(without_files, primary);
  replica.Freeze();
  primary.Restart(SIGKILL);
  primary.Do("SET new 1");  // The sequences are equal again.
  replica.Thaw();
  EXPECT_TRUE(Converges(without_files, primary));
  for (const bool restarted : {false, true}) {
    if (restarted) {
      replica.Stop(SIGKILL);
      replica.Launch(primary->ReplicaFlags());
    }
    AWAIT(replica.Info("master_link_error").find("explicit REPLICAOF") != std::string::npos);
    EXPECT_EQ(replica.Ask("KEYS *"), "[$old]");
  }

  replica.Do("REPLICAOF grpc://" + primary->address());
  CatchUp(replica, primary);
  EXPECT_EQ(replica.Ask("KEYS *"), "[$new]");
  EXPECT_EQ(primary.Number("sync_full"), 2);
  // A replica serves a snapshot before it has committed it, but takes no later record until then.
  primary.Do("SET later 1");
  CatchUp(replica, primary);
  EXPECT_NO_THROW(replica.File("snapshot-")) << "The files of the old history remain.";

  primary.Restart(SIGKILL);  // The override held for one sync only.
  AWAIT(replica.Info("master_link_error").find("explicit REPLICAOF") != std::string::npos);
  EXPECT_EQ(replica.Ask("DBSIZE"), ":2");
}

TEST(ReplicationTest, NodeWhoseHistoryForkedLosesItsStrayWrites) {
  TestNode primary;
  primary.Do("SET shared 1");
  TestNode fork(TestNode::NotStarted{});
  std::filesystem::copy(primary->dir(), fork->dir());
  fork.Start();
  fork.Do("SET stray 1");
  primary.Restart();
  primary.Do("SET true 1");  // Now epoch numbers and sequences are equal too.
  ASSERT_EQ(fork.Stop(), 0);
  fork.Start(primary->ReplicaFlags());
  CatchUp(fork, primary);
  EXPECT_EQ(fork.Ask("MGET shared stray true"), "[$1, nil, $1]");
  EXPECT_EQ(primary.Number("sync_full"), 1);
}

TEST(ReplicationTest, ReplicaAheadOfAPrimaryThatLostItsTailTakesAFullSync) {
  TestNode primary({"--appendfsync", "no"});
  TestNode replica(primary->ReplicaFlags());
  primary.Do("SET kept 1");
  const auto size = std::filesystem::file_size(primary.File("log-"));
  primary.Do("SET lost 1");
  CatchUp(replica, primary);
  replica.Freeze();
  primary.Stop(SIGKILL);
  std::filesystem::resize_file(primary.File("log-"), size);  // As a power cut may.
  primary.Start();
  primary.Do("SET new 1");
  replica.Thaw();
  CatchUp(replica, primary);
  EXPECT_EQ(replica.Ask("MGET kept lost new"), "[$1, nil, $1]");
}

TEST(ReplicationTest, ReplicaWaitsForAPrimaryThatIsNotUpYet) {
  TestNode primary(TestNode::NotStarted{});
  TestNode replica(TestNode::NotStarted{});
  replica.Launch(primary->ReplicaFlags());
  AWAIT(replica.Status().upstream->error.find("refused") != std::string::npos);
  AWAIT(replica.Output().find(primary->address()) != std::string::npos);
  EXPECT_EQ(replica.Info("master_link_status"), "down");
  EXPECT_EQ(replica.Number("master_link_down_since_seconds"), -1);
  EXPECT_EQ(replica.Status().upstream->lag, std::nullopt);
  primary.Start();
  primary.Do("SET k v");
  EXPECT_TRUE(Converges(replica, primary));
}

TEST(ReplicationTest, RestartedReplicaServesItsOwnFilesWhileThePrimaryIsDown) {
  TestNode primary;
  primary.Do("SET in-snapshot 1");
  TestNode replica(primary->ReplicaFlags());
  primary.Do("SET in-log 1");
  CatchUp(replica, primary);
  primary.Stop();
  replica.Stop(SIGKILL);
  replica.Launch(primary->ReplicaFlags());
  AWAIT(replica.Ask("PING") == "+PONG");
  EXPECT_EQ(replica.Ask("MGET in-snapshot in-log"), "[$1, $1]");
}

TEST(ReplicationTest, ReplicaSaysWhyItCannotFollow) {
  TestNode primary;
  primary.Do("SELECT 9");
  primary.Do("SET k v");
  TestNode replica(TestNode::NotStarted{});
  const std::pair<Words, const char*> cases[] = {
      {primary->ReplicaFlags({"--databases", "4"}), "databases"},
      {replica->ReplicaFlags(), "this node itself"},
  };
  for (const auto& [flags, cause] : cases) {
    replica.Launch(flags);
    const std::string expected = cause;
    AWAIT(replica.Output().find(expected) != std::string::npos) << expected;
    EXPECT_EQ(replica.Stop(), 0);
  }
  EXPECT_EQ(primary.Ask("GET k"), "$v");
}

TEST(ReplicationTest, FrozenReplicaCostsThePrimaryNoMemoryAndConvergesOnWaking) {
  TestNode primary({"--appendfsync", "no"});
  TestNode replica(primary->ReplicaFlags({"--appendonly", "no"}));
  replica.Freeze();
  const int64_t before = primary.MemoryBytes();
  for (int round = 0; round < 50; ++round) primary.Fill(64, 65'536);
  EXPECT_TRUE(GrewLessThan(primary, before, 64 * kMiB));
  primary.Do("SET last 1");
  replica.Thaw();
  EXPECT_TRUE(Converges(replica, primary));
}

TEST(ReplicationTest, ReplicaThatFallsOutOfTheBacklogTakesAFullSync) {
  TestNode primary({"--appendonly", "no", "--repl-backlog-size", "1mb"});
  Relay relay(primary->grpc_port());
  TestNode replica(relay.ReplicaFlags());
  // The primary trims its log in the background, so one absence may not be enough.
  for (int round = 0; round < 30 && primary.Number("sync_partial_err") == 0; ++round) {
    relay.Cut();
    AWAIT(replica.Info("master_link_status") == "down");
    primary.Fill(64, 65'536 + round);
    const int64_t uptime = primary.Number("uptime_in_seconds");
    AWAIT(primary.Number("uptime_in_seconds") > uptime);
    relay.Mend();
    ASSERT_TRUE(Converges(replica, primary));
  }
  EXPECT_EQ(primary.Number("sync_partial_err"), 1);
}

TEST(ReplicationTest, EitherEndStopsCleanlyWhileTheOtherIsFrozen) {
  TestNode primary;
  TestNode first(primary->ReplicaFlags());
  TestNode second(primary->ReplicaFlags());
  primary.Freeze();
  EXPECT_EQ(first.Stop(), 0);
  primary.Thaw();
  second.Freeze();
  primary.Fill(400, 65'536);  // So that the sender is stuck in a write.
  EXPECT_EQ(primary.Stop(), 0);
}

TEST(ReplicationTest, EitherEndDropsALinkThatIsSilentForReplTimeout) {
  TestNode primary({"--repl-timeout", "1"});
  TestNode replica(primary->ReplicaFlags({"--repl-timeout", "1"}));
  // The second time, the sender is stuck in a write.
  for (const int keys : {1, 400}) {
    replica.Freeze();
    primary.Fill(keys, 65'536);
    AWAIT(primary.Number("connected_slaves") == 0);
    EXPECT_THAT(primary.Output(), HasSubstr("repl-timeout"));
    replica.Thaw();
    EXPECT_TRUE(Converges(replica, primary));
  }

  primary.Freeze();
  AWAIT(replica.Info("master_link_error").find("repl-timeout") != std::string::npos);
  EXPECT_EQ(replica.Info("master_link_status"), "down");
  primary.Thaw();
  primary.Do("SET k w");
  EXPECT_TRUE(Converges(replica, primary));
}

TEST(ReplicationTest, QuietLinkOutlastsReplTimeoutEvenWhenPaused) {
  TestNode primary({"--repl-timeout", "3"});
  TestNode replica(primary->ReplicaFlags({"--repl-timeout", "3"}));
  Must(replica->admin().PauseReplica());
  primary.Do("SET k v");
  AWAIT(replica.Number("replica_lag_ms") > 4500 || replica.Number("uptime_in_seconds") > 5);
  EXPECT_EQ(replica.Info("master_link_status"), "up");
  EXPECT_EQ(primary.Number("sync_full") + primary.Number("sync_partial_ok"), 1);
}

}  // namespace
}  // namespace lapse::cluster
