// What outlives kill -9, with and without compaction.
#include <atomic>
#include <filesystem>
#include <string>
#include <thread>

#include "absl/strings/str_cat.h"
#include "tests/cluster/test_node.h"
#include "tests/cluster/writers.h"

namespace lapse::cluster {
namespace {

using ::testing::AnyOf;
using ::testing::HasSubstr;

// Kills a primary in the middle of writes over both protocols, and restarts it.
void CrashUnderLoad(TestNode& primary, const Words& flags, int seed) {
  std::atomic<int64_t> by_resp = 0;
  std::atomic<int64_t> by_grpc = 0;
  primary.Do("DEL resp grpc");
  {
    const Writer writer(primary->port(), seed);
    const std::jthread resp([&](const std::stop_token& stop) {
      RespClient client(primary->port());
      while (!stop.stop_requested() && client.Ask("INCR resp").starts_with(':')) ++by_resp;
    });
    const std::jthread grpc([&](const std::stop_token& stop) {
      while (!stop.stop_requested() && primary->client().Increment("grpc").ok()) ++by_grpc;
    });
    AWAIT(by_resp > 30 && by_grpc > 30);
    if (seed % 2 == 1) primary.Do("BGREWRITEAOF");
    writer.AwaitWrites(seed);
    primary.Stop(SIGKILL);
  }
  primary.Start(flags);
  // The last write of each may have been kept and not answered.
  EXPECT_THAT(Must(primary->client().Increment("resp", 0)) - by_resp, AnyOf(0, 1));
  EXPECT_THAT(Must(primary->client().Increment("grpc", 0)) - by_grpc, AnyOf(0, 1));
}

uintmax_t DiskBytes(const TestNode& node) {
  uintmax_t total = 0;
  for (const auto& entry : std::filesystem::directory_iterator(node->dir())) {
    std::error_code removed;
    const uintmax_t bytes = entry.file_size(removed);
    if (!removed) total += bytes;
  }
  return total;
}

class CrashTest : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(AppendFsync, CrashTest, testing::Values("everysec", "always"),
                         [](const auto& tested) { return tested.param; });

TEST_P(CrashTest, KillingEitherEndLosesNoAcknowledgedWriteAndCostsNoFullSync) {
  const Words flags = {"--appendfsync", GetParam()};
  TestNode primary(flags);
  primary.Fill(3000);
  TestNode replica(primary->ReplicaFlags(flags));
  CatchUp(replica, primary);
  for (int round = 0; round < 4; ++round) {
    SCOPED_TRACE(round);
    CrashUnderLoad(primary, flags, round);
    {
      const Writer writer(primary->port(), round);
      CatchUp(replica, primary);
      writer.AwaitWrites(50);
      if (round % 2 == 1) replica.Do("BGREWRITEAOF");
      replica.Restart(SIGKILL);
    }
    CatchUp(replica, primary);
    EXPECT_EQ(primary.Number("sync_full"), 0);
  }
  EXPECT_TRUE(Converges(replica, primary));
}

TEST(AlwaysSyncTest, AnswersALongPipelineInOrderAndStopsUnderBatches) {
  constexpr int kWrites = 5000;
  TestNode node({"--appendfsync", "always"});
  std::string requests;
  for (int i = 0; i < kWrites; ++i) requests += "INCR n\r\nGET n\r\n";
  node.resp().Send(requests);
  node.resp().EndInput();
  for (int i = 1; i <= kWrites; ++i) {
    ASSERT_EQ(node.resp().Read().text, absl::StrCat(":", i));
    ASSERT_EQ(node.resp().Read().text, absl::StrCat("$", i));
  }
  EXPECT_EQ(node.resp().Read().text, "closed");

  // The batch is long enough to go on writing after the node has begun to stop.
  sdk::Batch batch;
  for (int i = 0; i < 200'000; ++i) batch.Increment("batch");
  sdk::Pipeline pipeline = node->client().OpenPipeline();
  Must(pipeline.Send(std::move(batch)));
  AWAIT(node.Status().keys == 2);
  EXPECT_EQ(node.Stop(), 0);
}

TEST(CompactionTest, EachCommandShrinksTheFilesUnderWritesAndARestartFindsTheData) {
  TestNode node;
  int64_t compactions = 0;
  for (const auto& [command, reply] :
       {std::pair{"SAVE", "+OK"}, std::pair{"BGSAVE", "+Background saving started"},
        std::pair{"BGREWRITEAOF", "+Background append only file rewriting started"}}) {
    SCOPED_TRACE(command);
    node.Fill(3000);
    const Words junk = {"SET", "junk", Noise(kMiB)};
    for (int i = 0; i < 16; ++i) node.Run(junk);
    node.Do("DEL junk");
    const uintmax_t before_bytes = DiskBytes(node);
    {
      const Writer writer(node->port(), ++compactions);
      writer.AwaitWrites(50);
      EXPECT_EQ(node.Ask(command), reply);
      if (command == std::string("SAVE")) {
        EXPECT_EQ(node.Number("aof_rewrites"), 1);
      }
      AWAIT(node.Number("aof_rewrites") == 1);
      writer.AwaitWrites(50);
    }
    EXPECT_LT(DiskBytes(node), before_bytes - 8 * kMiB);
    const Contents contents = node.ReadContents();
    node.Restart(SIGKILL);
    EXPECT_TRUE(SameContents(contents, node.ReadContents()));
  }
}

TEST(CompactionTest, BothEndsCompactByThemselvesAndKeepTheirLink) {
  const Words flags = {"--auto-aof-rewrite-min-size", "1mb", "--repl-backlog-size", "2mb"};
  TestNode primary(flags);
  TestNode replica(primary->ReplicaFlags(flags));
  const auto overwrite = [&](int keys) {
    primary.Fill(keys, 10'000);
    CatchUp(replica, primary);
  };
  for (int round = 0; round < 24; ++round) overwrite(100);
  for (TestNode* node : {&replica, &primary}) {
    // The log is dropped a file at a time, so later writes must push the backlog past a large one.
    ASSERT_TRUE(lab::WaitUntil([&] {
      overwrite(5);
      return node->Number("aof_rewrites") > 0 && DiskBytes(*node) < 12 * kMiB;
    }));
  }
  const Contents contents = primary.ReadContents();
  replica.Restart(SIGKILL);
  EXPECT_EQ(primary.Number("sync_full"), 1);
  primary.Restart(SIGKILL);
  EXPECT_TRUE(SameContents(contents, primary.ReadContents()));
  EXPECT_TRUE(Converges(replica, primary));
  EXPECT_EQ(primary.Number("sync_full"), 0);
}

TEST(CompactionTest, SaveWorksOverGrpcAndIsRefusedWithoutFiles) {
  TestNode node;
  EXPECT_EQ(Must(node->client().Command({"SAVE"})).bytes, "OK");
  EXPECT_EQ(node.Number("aof_rewrites"), 1);
  TestNode without_files({"--appendonly", "no"});
  for (const char* command : {"SAVE", "BGSAVE", "BGREWRITEAOF"}) {
    EXPECT_THAT(without_files.Ask(command), HasSubstr("appendonly is no"));
  }
}

TEST(CompactionTest, KeyThatFellDueInASnapshotIsNotRebornByALaterRecord) {
  constexpr int kTtlMs = 500;
  TestNode node;
  // Tried again if a busy machine lets the deadline pass between the commands.
  AWAIT(node.Run({"PSETEX", "n", absl::StrCat(kTtlMs), "10"}) == "+OK" &&
        node.Ask("SAVE") == "+OK" && node.Ask("INCR n") == ":11");
  node.Stop(SIGKILL);
  OutliveTtl(kTtlMs);
  node.Start();
  EXPECT_EQ(node.Ask("GET n"), "nil");
}

TEST(RestartTest, NothingIsEvictedUntilTheLogIsReplayed) {
  TestNode node;
  node.Do("SET n 500");
  node.Fill(2000, 10'000);
  node.Do("INCR n");
  node.Stop(SIGKILL);
  node.Launch({"--maxmemory", "10mb", "--maxmemory-policy", "allkeys-lru"});
  std::string reply;
  AWAIT(!(reply = node.Ask("GET n")).starts_with("-LOADING"));
  EXPECT_THAT(reply, AnyOf("$501", "nil"));
  AWAIT(node.Number("evicted_keys") > 0);
}

}  // namespace
}  // namespace lapse::cluster
