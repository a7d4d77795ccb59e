// Starting and stopping a node, and what it makes of the files that it finds.
#include <sys/resource.h>

#include <atomic>
#include <filesystem>
#include <list>
#include <map>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tests/cluster/test_node.h"
#include "tests/support/run_process.h"

namespace lapse::cluster {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

std::map<fs::path, std::string> FilesOf(const TestNode& node) {
  std::map<fs::path, std::string> files;
  for (const auto& entry : fs::directory_iterator(node->dir())) files[entry] = ReadFile(entry);
  return files;
}

// A write that passes the limit stops halfway, as on a full disk.
void LimitFileSize(const TestNode& node, rlim_t bytes) {
  const rlimit limit{.rlim_cur = bytes, .rlim_max = RLIM_INFINITY};
  ASSERT_EQ(prlimit(node->process().pid(), RLIMIT_FSIZE, &limit, nullptr), 0);
}

TEST(StartTest, BadOptionIsNamedAndNoFileIsMade) {
  TestNode node(TestNode::NotStarted{});
  const std::string missing = node->dir() / "missing";
  const std::pair<Words, std::string> cases[] = {
      {{"--no-such", "1"}, R"(unknown option "no-such")"},
      {{"--hz"}, R"("--hz": it needs a value)"},
      {{"--hz", "1", "2"}, "it takes one value"},
      {{"--port", "65536"}, "between 0 and 65535"},
      {{"--active-expire-mode", "soon"}, "exact, sampled, off"},
      {{"--repl-backlog-size", "17179869185gb"}, "must be a memory value"},
      {{"--replicaof", "127.0.0.1"}, "HOST PORT or grpc://HOST:PORT"},
      {{"--grpc-port", absl::StrCat(node->port())}, "port and grpc-port are both"},
      {{"--dir", missing}, missing + ": No such file"},
      {{"--include", missing}, missing + "\": No such file"},
      {{"--logfile", node->dir()}, "cannot open logfile"},
  };
  for (const auto& [flags, cause] : cases) EXPECT_THAT(node.FailToStart(flags), HasSubstr(cause));
  EXPECT_TRUE(fs::is_empty(node->dir()));
}

TEST(StartTest, PortOrDirInUseIsNamedAndItsOwnerIsUnharmed) {
  TestNode owner({"--appendfsync", "no"});  // Or a sync would add its mark to the log meanwhile.
  owner.Do("SET k v");
  const auto files = FilesOf(owner);
  TestNode second(TestNode::NotStarted{});
  for (const std::string option : {"port", "grpc-port"}) {
    for (const int port : {owner->port(), owner->grpc_port()}) {
      EXPECT_THAT(second.FailToStart({"--" + option, absl::StrCat(port)}),
                  HasSubstr(absl::StrCat(port, " (", option, "): Address already in use")));
    }
  }
  EXPECT_THAT(second.FailToStart({"--dir", owner->dir()}),
              AllOf(HasSubstr(owner->dir()), HasSubstr("in use")));
  EXPECT_EQ(FilesOf(owner), files);
  EXPECT_EQ(owner.Ask("GET k"), "$v");
  EXPECT_EQ(Must(owner->client().Get("k")), "v");
}

TEST(StopTest, EveryWayOfStoppingUnderWritesKeepsWhatWasAcknowledged) {
  constexpr int kByCommand = 0;
  TestNode node(TestNode::NotStarted{});
  const Words flags = {"--appendfsync", "no"};
  for (const int signal : {SIGTERM, SIGINT, SIGKILL, kByCommand}) {
    SCOPED_TRACE(signal);
    node.Start(flags);
    node.Do("FLUSHALL");
    std::atomic<int64_t> by_resp = 0;
    std::atomic<int64_t> by_grpc = 0;
    {
      const std::jthread resp([&](const std::stop_token& stop) {
        RespClient client(node->port());
        while (!stop.stop_requested() && client.Ask("INCR resp") != "closed") ++by_resp;
      });
      const std::jthread grpc([&](const std::stop_token& stop) {
        while (!stop.stop_requested() && node->client().Increment("grpc").ok()) ++by_grpc;
      });
      AWAIT(by_resp > 100 && by_grpc > 100);
      if (signal == kByCommand) {
        EXPECT_EQ(node.Ask("SHUTDOWN"), "closed");
        EXPECT_EQ(node.AwaitExit(), 0);
      } else {
        EXPECT_EQ(node.Stop(signal), signal == SIGKILL ? 128 + SIGKILL : 0);
      }
    }
    node.Start(flags);
    // The last write of each may have been kept and not answered.
    const auto kept = [&](const char* key) { return std::stoll(node.Run({"GET", key}).substr(1)); };
    EXPECT_THAT(kept("resp") - by_resp, testing::AnyOf(0, 1));
    EXPECT_THAT(kept("grpc") - by_grpc, testing::AnyOf(0, 1));
    EXPECT_EQ(node.Stop(), 0);
  }
}

TEST(StopTest, SigtermWaitsForNoClient) {
  TestNode node;
  node.Do("SETRANGE large 50000000 x");
  std::list<RespClient> clients;
  for (const char* unfinished : {"", "*2\r\n$3\r\nGET", "GET large\r\n"}) {
    RespClient& client = clients.emplace_back(node->port());
    client.Send(absl::StrCat("PING\r\n", unfinished));
    ASSERT_EQ(client.Read().text, "+PONG");
  }
  const RespClient without_handshake(node->grpc_port());
  sdk::Pipeline idle = node->client().OpenPipeline();
  Must(idle.Send({}));
  Must(idle.Receive());
  EXPECT_EQ(node.Stop(), 0);
}

TEST(StopTest, SigtermHandsTheEndOfTheLogToTheReplicas) {
  TestNode primary;
  const TestNode replica(primary->ReplicaFlags());
  primary.Fill(2000);
  const Contents contents = primary.ReadContents();
  EXPECT_EQ(primary.Stop(), 0);
  AWAIT(replica.Status().position.sequence == 2000);
  EXPECT_TRUE(SameContents(contents, replica.ReadContents()));
}

TEST(RestartTest, KeepsDataAndDeadlinesWithAnyThreadsAndDumpLogShowsEachEpoch) {
  TestNode node;
  node.Fill(2000, 32, "EX 100000");
  for (const char* line : {"APPEND key:1 x", "PERSIST key:2", "DEL key:3", "SELECT 3", "SET gone 1",
                           "FLUSHDB", "SELECT 15", "MSET a 1 b 2", "EXPIRE a 100000"}) {
    node.Do(line);
  }
  for (const char* threads : {"1", "8"}) {
    const Contents contents = node.ReadContents();
    node.Stop(SIGKILL);
    node.Start({"--io-threads", threads});
    EXPECT_TRUE(SameContents(contents, node.ReadContents()));
    node.Do("INCR restarts");
  }
  EXPECT_EQ(node.Stop(), 0);
  const auto files = FilesOf(node);
  const std::string dump = node.DumpLog();
  EXPECT_THAT(dump, StartsWith("# Epoch 1 "));
  EXPECT_THAT(dump, ContainsRegex(R"(Z SET db=15 "a" "1")"
                                  "\n2007 [^ ]* "
                                  R"(\+ SET db=15 "b")"));
  EXPECT_THAT(dump, ContainsRegex("# Epoch 3 [^ ]* begins after record 2009\n2010 "));
  EXPECT_EQ(FilesOf(node), files);
  EXPECT_THAT(node.FailToStart({"--databases", "4"}), HasSubstr("databases"));
}

TEST(RestartTest, DowntimeCountsButReplayExpiresNothing) {
  constexpr int kTtlMs = 300;
  TestNode node({"--active-expire-mode", "off"});
  node.Do("SET long 1 EX 100000");
  const std::string deadline = node.Ask("PEXPIRETIME long");
  // Tried again if a busy machine lets a deadline pass between two commands.
  const std::string ttl = absl::StrCat(kTtlMs);
  AWAIT(node.Run({"PSETEX", "counter", ttl, "10"}) == "+OK" && node.Ask("INCR counter") == ":11");
  AWAIT(node.Run({"PSETEX", "saved", ttl, "1"}) == "+OK" && node.Ask("PERSIST saved") == ":1");
  node.Stop(SIGKILL);
  OutliveTtl(kTtlMs);
  node.Start();
  AWAIT(node.Ask("DBSIZE") == ":2");
  EXPECT_EQ(node.Ask("MGET counter saved"), "[nil, $1]");
  EXPECT_EQ(node.Ask("PEXPIRETIME long"), deadline);
  EXPECT_THAT(node.DumpLog(), ContainsRegex(R"(# Epoch 2 .* DEL db=0 "counter" reason=expired)"));
}

TEST(RestartTest, ReplicasFilesStartAPrimaryThatExpiresWhatFellDueInTheSnapshot) {
  TestNode primary({"--active-expire-mode", "off"});
  primary.Do("SET due 1 PX 1");
  primary.Do("SET n 10");
  TestNode replica(primary->ReplicaFlags());
  primary.Do("INCR n");
  CatchUp(replica, primary);
  replica.Stop(SIGKILL);
  replica.Start();
  AWAIT(replica.Ask("DBSIZE") == ":1");
  EXPECT_EQ(replica.Ask("INCR n"), ":12");
  replica.Restart(SIGKILL);
  EXPECT_EQ(replica.Ask("MGET due n"), "[nil, $12]");
}

TEST(RestartTest, AppendonlyNoNeitherReadsNorChangesFiles) {
  TestNode node;
  node.Do("SET old 1");
  node.Stop();
  const auto files = FilesOf(node);
  node.Start({"--appendonly", "no"});
  node.Do("SET new 1");
  node.Restart();
  EXPECT_EQ(node.Ask("DBSIZE"), ":0");
  EXPECT_EQ(FilesOf(node), files);
}

TEST(DamageTest, TornTailLosesItsWholeGroupAndLaterWritesAreKept) {
  TestNode node({"--appendfsync", "no"});  // Only what is not synced can be torn.
  node.Do("SET a 1");
  const fs::path log = node.File("log-");
  const size_t intact_bytes = fs::file_size(log);
  node.Do("MSET b 1 c 1");
  node.Stop(SIGKILL);
  const auto files = FilesOf(node);
  const std::string group = files.at(log).substr(intact_bytes);
  const std::string without_end = group.substr(0, group.size() - 3);
  // A file's length may reach the disk before its bytes do.
  for (const std::string& tail : {without_end, group.substr(0, 1), group.substr(0, 40),
                                  without_end + std::string(3, '\xFF'), std::string(4096, '\0')}) {
    for (const auto& [path, bytes] : files) WriteFile(path, bytes);
    WriteFile(log, files.at(log).substr(0, intact_bytes) + tail);
    const std::string size = absl::StrCat(tail.size(), " bytes");
    EXPECT_THAT(node.DumpLog(), AllOf(HasSubstr(size), Not(HasSubstr(R"("b")"))));
    node.Start();
    EXPECT_THAT(node.Output(), HasSubstr("torn tail of " + size));
    node.Do("SET d 1");
    node.Restart(SIGKILL);
    EXPECT_EQ(node.Ask("MGET a b c d"), "[$1, nil, nil, $1]");
    node.Stop(SIGKILL);
  }
}

TEST(DamageTest, AnyOtherChangedByteStopsTheStartNamesTheFileAndChangesNothing) {
  constexpr size_t kSyncMarkBytes = 40;
  TestNode primary;
  primary.Do("SET in-snapshot 1");
  TestNode node(primary->ReplicaFlags());
  primary.Do("SET in-log 1");
  CatchUp(node, primary);
  primary.Do("SET last 1");
  CatchUp(node, primary);
  node.Stop();
  for (const std::string prefix : {"log-", "snapshot-", "manifest"}) {
    const fs::path path = node.File(prefix);
    const std::string intact = ReadFile(path);
    const size_t end = intact.size() - (prefix == "log-" ? kSyncMarkBytes : 0);
    for (size_t at = 0; at < end; at += end / 12) {
      SCOPED_TRACE(absl::StrCat(prefix, " at ", at));
      std::string damaged = intact;
      damaged[at] ^= 0x40;
      WriteFile(path, damaged);
      const auto files = FilesOf(node);
      EXPECT_THAT(node.FailToStart(), HasSubstr(path.string() + " is damaged at offset"));
      EXPECT_TRUE(FilesOf(node) == files);
    }
    WriteFile(path, "");
    EXPECT_THAT(node.FailToStart(), HasSubstr(path));
    fs::remove(path);
    EXPECT_THAT(node.FailToStart(), HasSubstr(path.filename()));
    WriteFile(path, intact);
  }
  node.Start();
  EXPECT_EQ(node.Ask("MGET in-snapshot in-log last"), "[$1, $1, $1]");
}

TEST(DamageTest, DumpLogPrintsUpToTheDamageAndSaysWhyItStops) {
  TestNode node;
  for (const char* line : {"SET first 1", "SET second 1", "SET third 1"}) node.Do(line);
  node.Stop();
  const fs::path log = node.File("log-");
  const std::string intact = ReadFile(log);
  const auto dump_with = [&](const std::string& text, const std::string& replacement) {
    WriteFile(log, std::string(intact).replace(intact.find(text), text.size(), replacement));
    const lab::ProcessResult dump = Must(lab::RunProcess({"lapsed", "--dump-log", node->dir()}));
    EXPECT_EQ(dump.exit_code, 1);
    return dump.standard_output + dump.standard_error;
  };
  EXPECT_THAT(dump_with("second", "SECOND"),
              AllOf(ContainsRegex("first.*is damaged at offset"), Not(HasSubstr("third"))));
  EXPECT_THAT(dump_with("log 2", "log 99"), HasSubstr("format version 99"));
}

TEST(DamageTest, FullDiskHoldsBackAWriteRefusesOthersAndLeavesAnIntactLog) {
  TestNode node;
  TestNode replica(node->ReplicaFlags());
  node.Fill(100, 1000);  // The limit also holds for the node's messages, so the log must be longer.
  LimitFileSize(node, fs::file_size(node.File("log-")) + 100);
  RespClient writer(node->port());
  writer.Send(Encode({"SET", "held", Noise(1000)}));
  AWAIT(node.Info("aof_last_write_status") == "err");
  EXPECT_THAT(node.Ask("SET refused 1"), StartsWith("-MISCONF"));
  EXPECT_EQ(node->client().Set("refused", "1").status().code(), absl::StatusCode::kUnavailable);
  EXPECT_THAT(node.Ask("SHUTDOWN"), StartsWith("-ERR Errors trying to SHUTDOWN"));
  EXPECT_EQ(node.Ask("STRLEN key:1"), ":1000");
  EXPECT_EQ(replica.Ask("EXISTS held"), ":0");

  LimitFileSize(node, RLIM_INFINITY);
  EXPECT_EQ(writer.Read().text, "+OK");
  AWAIT(node.Ask("SET later 1") == "+OK");
  node.Restart(SIGKILL);
  EXPECT_EQ(node.Ask("EXISTS held later"), ":2");
  EXPECT_EQ(node.Ask("DBSIZE"), ":102");
  EXPECT_TRUE(Converges(replica, node));
}

TEST(DamageTest, ReplicaWhoseDiskWasFullCatchesUp) {
  TestNode primary;
  TestNode replica(primary->ReplicaFlags());
  primary.Fill(100, 1000);
  CatchUp(replica, primary);
  LimitFileSize(replica, fs::file_size(replica.File("log-")) + 100);
  primary.Fill(200, 999);
  AWAIT(replica.Info("aof_last_write_status") == "err");
  primary.Do("INCR n");
  LimitFileSize(replica, RLIM_INFINITY);
  EXPECT_TRUE(Converges(replica, primary));
  replica.Restart(SIGKILL);
  EXPECT_TRUE(Converges(replica, primary));
}

TEST(DamageTest, SigtermOnAFullDiskSaysThatTheLogIsIncomplete) {
  TestNode node;
  node.Fill(100, 1000);
  LimitFileSize(node, fs::file_size(node.File("log-")) + 100);
  RespClient writer(node->port());
  writer.Send(Encode({"SET", "unanswered", Noise(1000)}));
  AWAIT(node.Info("aof_last_write_status") == "err");
  EXPECT_EQ(node.Stop(), 1);
  EXPECT_THAT(node.Output(), HasSubstr("the end of the log may be lost"));
  EXPECT_EQ(writer.Read().text, "closed");
  node.Start();
  EXPECT_EQ(node.Ask("DBSIZE"), ":100");
}

}  // namespace
}  // namespace lapse::cluster
