#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "lapse/admin.h"
#include "lapse/client.h"
#include "tests/client/support.h"

namespace lapse::sdk {
namespace {

using lab::Fails;
using lab::StartNode;
using enum absl::StatusCode;

constexpr absl::Duration kHour = absl::Hours(1);

TEST(AddressTest, TakesAHostWithOrWithoutSchemeAndPort) {
  const std::map<std::string, std::string> cases = {{"lapse://127.0.0.1:7380", "127.0.0.1:7380"},
                                                    {"lapse://localhost:1/", "localhost:1"},
                                                    {"localhost", "localhost:7379"},
                                                    {"[::1]", "[::1]:7379"},
                                                    {"[::1]:65535", "[::1]:65535"}};
  for (const auto& [url, address] : cases) {
    EXPECT_EQ(Must(AdminClient::ConnectToNode(url)).address(), address);
  }
}

TEST(AddressTest, SaysWhatIsWrongWithAMalformedOne) {
  const std::map<std::string, std::string> cases = {
      {"", "the host"},           {"7379", "the host is missing"},
      {"::1", "the host"},        {"redis://localhost", "unknown scheme"},
      {"localhost:", "the port"}, {"localhost:65536", "the port"}};
  for (const auto& [url, reason] : cases) {
    EXPECT_TRUE(Fails(Client::ConnectToNode(url), kInvalidArgument, reason)) << url;
  }
}

class ClientTest : public ::testing::Test {
 protected:
  absl::Duration TtlOf(const char* key) const { return Must(client_.Ttl(key)).value(); }

  const std::unique_ptr<lab::LocalNode> node_ = StartNode();
  const Client client_ = node_->client();
};

TEST_F(ClientTest, KeysAndValuesAreAnyBytesAndMayPassGrpcsDefaultLimit) {
  const std::string bytes("\0\xff\r\n", 4);
  for (const std::string& value : {bytes, std::string(), std::string(6 << 20, 'x')}) {
    ASSERT_TRUE(Must(client_.Set(bytes, value)));
    EXPECT_TRUE(Must(client_.Get(bytes)) == value) << value.size();
  }
  EXPECT_EQ(Must(client_.Get("")), std::nullopt);
}

TEST_F(ClientTest, WritesOnlyIfTheConditionIsMet) {
  EXPECT_FALSE(Must(client_.Set("k", "0", {.condition = IfPresent{}})));
  EXPECT_TRUE(Must(client_.Set("k", "1", {.condition = IfAbsent{}})));
  EXPECT_FALSE(Must(client_.Set("k", "2", {.condition = IfAbsent{}})));
  EXPECT_FALSE(Must(client_.Set("k", "3", {.condition = IfEqual{""}})));
  EXPECT_TRUE(Must(client_.Set("k", "4", {.condition = IfEqual{"1"}})));
  EXPECT_FALSE(Must(client_.Delete("k", {.condition = IfEqual{"1"}})));
  EXPECT_TRUE(Must(client_.Delete("k", {.condition = IfEqual{"4"}})));
  EXPECT_FALSE(Must(client_.Delete("k")));
}

TEST_F(ClientTest, SetsKeepsAndRemovesADeadline) {
  EXPECT_EQ(Must(client_.Ttl("k")), std::nullopt);
  ASSERT_TRUE(Must(client_.Set("k", "v", {.expiry = 2 * kHour})));
  ASSERT_TRUE(Must(client_.Set("k", "w", {.expiry = KeepTtl{}})));
  EXPECT_EQ(absl::Ceil(TtlOf("k"), kHour), 2 * kHour);
  EXPECT_TRUE(Must(client_.Persist("k")));
  EXPECT_EQ(TtlOf("k"), absl::InfiniteDuration());
  EXPECT_TRUE(Must(client_.Expire("k", absl::Now() - kHour)));
  EXPECT_EQ(Must(client_.Get("k")), std::nullopt);
}

TEST_F(ClientTest, RoundsADeadlineUpToAMillisecond) {
  constexpr int64_t kUnixMs = 32'000'000'000'000;
  const absl::Time deadline = absl::FromUnixMillis(kUnixMs) + absl::Microseconds(1);
  ASSERT_TRUE(Must(client_.Set("k", "v", {.expiry = deadline})));
  EXPECT_EQ(Must(client_.Command({"PEXPIRETIME", "k"})).integer, kUnixMs + 1);
}

TEST_F(ClientTest, ExpiresOnlyIfTheConditionIsMet) {
  using enum ExpireCondition;
  ASSERT_TRUE(Must(client_.Set("k", "v")));
  EXPECT_FALSE(Must(client_.Expire("k", 2 * kHour, {kIfHasDeadline})));
  EXPECT_TRUE(Must(client_.Expire("k", 2 * kHour, {kIfNoDeadline})));
  EXPECT_FALSE(Must(client_.Expire("k", kHour, {kIfLater})));
  EXPECT_TRUE(Must(client_.Expire("k", kHour, {kIfEarlier})));
}

TEST_F(ClientTest, RefusesAnImpossibleTtlAndWritesNothing) {
  for (const absl::Duration ttl : {absl::ZeroDuration(), -kHour, absl::InfiniteDuration()}) {
    EXPECT_EQ(client_.Set("k", "v", {.expiry = ttl}).status().code(), kInvalidArgument) << ttl;
  }
  EXPECT_EQ(Must(client_.Get("k")), std::nullopt);
}

TEST_F(ClientTest, ThreadsShareAClientAndLoseNoIncrement) {
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 0; i < 50; ++i) EXPECT_TRUE(client_.Increment("n").ok());
      });
    }
  }
  EXPECT_EQ(Must(client_.Increment("n", 0)), 200);
  EXPECT_TRUE(Fails(client_.Increment("n", std::numeric_limits<int64_t>::max()), kInvalidArgument,
                    "overflow"));
}

TEST_F(ClientTest, ScanReturnsEachMatchingKeyOnce) {
  std::multiset<std::string> expected;
  Batch batch;
  for (int i = 0; i < 300; ++i) {
    batch.Set(*expected.insert(absl::StrCat("user:", i)), "v");
    batch.Set(absl::StrCat("other:", i), "v");
  }
  Must(Must(client_.Run(std::move(batch))).FirstError());

  std::multiset<std::string> found;
  ScanPage page;
  do {
    page = Must(client_.Scan(page.cursor, {.pattern = "user:*", .count = 50}));
    found.insert(page.keys.begin(), page.keys.end());
  } while (page.cursor != 0);
  EXPECT_EQ(found, expected);
}

TEST_F(ClientTest, CallsBatchesAndPipelinesAllUseTheClientsDatabase) {
  const Client other = client_.WithDatabase(3);
  const auto increment = [] {
    Batch batch;
    batch.Increment("n");
    batch.Command({"INCR", "n"});
    return batch;
  };
  Must(other.Run(increment()));
  Pipeline pipeline = other.OpenPipeline();
  Must(pipeline.Send(increment()));
  Must(pipeline.Receive());
  EXPECT_EQ(Must(other.Get("n")), "4");
  EXPECT_EQ(Must(client_.Get("n")), std::nullopt);
  EXPECT_TRUE(Fails(client_.WithDatabase(16).Get("n"), kInvalidArgument, "out of range"));
}

TEST_F(ClientTest, ACommandsReplyKeepsItsShape) {
  EXPECT_EQ(Must(client_.Command({"SET", "k", "v"})).kind, Value::Kind::kStatus);
  EXPECT_EQ(Must(client_.Command({"CONFIG", "GET", "hz"})).kind, Value::Kind::kMap);
  const Value values = Must(client_.Command({"MGET", "k", "missing"}));
  ASSERT_EQ(values.elements.size(), 2);
  EXPECT_EQ(values.elements[0].bytes, "v");
  EXPECT_EQ(values.elements[1].kind, Value::Kind::kNil);
  EXPECT_TRUE(Fails(client_.Command({"NOPE"}), kInvalidArgument, "unknown command"));
}

TEST_F(ClientTest, AFailedOperationDoesNotStopItsBatch) {
  Batch batch;
  const auto set = batch.Set("k", "text");
  const auto increment = batch.Increment("k");
  const auto get = batch.Get("k");
  const BatchResults results = Must(client_.Run(std::move(batch)));
  EXPECT_TRUE(Must(results[set]));
  EXPECT_TRUE(Fails(results[increment], kInvalidArgument, "not an integer"));
  EXPECT_EQ(Must(results[get]), "text");
  EXPECT_EQ(results.FirstError(), results[increment].status());
  EXPECT_TRUE(Fails(results[Slot<bool>{3}], kInvalidArgument, "another batch"));
  EXPECT_EQ(Must(client_.Run(Batch())).size(), 0);
}

TEST_F(ClientTest, AnAtomicBatchRunsWholeOrNotAtAll) {
  const auto batch_with = [](const std::vector<std::string>& command) {
    Batch batch({.atomic = true});
    batch.Increment("n");
    batch.Command(command);
    batch.Increment("n");
    return batch;
  };
  const Slot<int64_t> last{2};
  const BatchResults results = Must(client_.Run(batch_with({"LPOP", "n"})));
  EXPECT_TRUE(Fails(results.FirstError(), kInvalidArgument, "WRONGTYPE"));
  EXPECT_EQ(Must(results[last]), 2);
  EXPECT_TRUE(Fails(client_.Run(batch_with({"NOPE"})), kInvalidArgument, "none has run"));
  Pipeline pipeline = client_.OpenPipeline();
  for (const char* name : {"NOPE", "PING"}) Must(pipeline.Send(batch_with({name})));
  EXPECT_TRUE(Fails(Must(pipeline.Receive())[last], kInvalidArgument, "none has run"));
  EXPECT_EQ(Must(Must(pipeline.Receive())[last]), 4);
  EXPECT_EQ(Must(client_.Run(Batch({.atomic = true}))).size(), 0);
}

TEST_F(ClientTest, APipelineAnswersInOrderThoughAllIsSentFirst) {
  constexpr int kBatches = 200;
  // Together the answers are more than the socket and gRPC would buffer.
  ASSERT_TRUE(Must(client_.Set("large", std::string(100'000, 'x'))));
  Pipeline pipeline = client_.OpenPipeline();
  Slot<int64_t> count;
  for (int i = 0; i < kBatches; ++i) {
    Batch batch;
    count = batch.Increment("n");
    batch.Get("large");
    Must(pipeline.Send(std::move(batch)));
  }
  for (int i = 1; i <= kBatches; ++i) ASSERT_EQ(Must(Must(pipeline.Receive())[count]), i);
}

TEST_F(ClientTest, AClientOutlivesARestartOfItsNodeButAPipelineDoesNot) {
  Pipeline pipeline = client_.OpenPipeline();
  Must(pipeline.Send(Batch()));
  Must(pipeline.Receive());
  Must(node_->Stop(SIGKILL));
  EXPECT_TRUE(Fails(pipeline.Receive(), kUnavailable, node_->address()));
  EXPECT_TRUE(Fails(client_.Get("k"), kUnavailable, node_->address()));
  EXPECT_TRUE(Fails(client_.OpenPipeline().Receive(), kUnavailable, node_->address()));

  Must(node_->Restart());
  EXPECT_TRUE(Must(client_.Set("k", "v")));
  EXPECT_TRUE(Fails(pipeline.Send(Batch()), kUnavailable, node_->address()));
}

TEST_F(ClientTest, CallsToAFrozenNodeTimeOut) {
  lab::Freeze(*node_);
  const Client hasty = client_.WithTimeout(absl::Milliseconds(50));
  const std::string message = node_->address() + " did not answer within 50ms";
  EXPECT_TRUE(Fails(hasty.Get("k"), kDeadlineExceeded, message));
  EXPECT_TRUE(Fails(hasty.OpenPipeline().Receive(), kDeadlineExceeded, message));
}

TEST_F(ClientTest, ABrokenPipelineIsInDoubtOnlyIfAWriteHadNoAnswer) {
  const auto send = [](Pipeline& pipeline, bool writes) {
    Batch batch;
    batch.Get("n");
    if (writes) batch.Increment("n");
    Must(pipeline.Send(std::move(batch)));
  };
  Pipeline reading = client_.OpenPipeline();
  Pipeline writing = client_.OpenPipeline();
  for (Pipeline* pipeline : {&reading, &writing}) {
    send(*pipeline, /*writes=*/true);
    Must(pipeline->Receive());
  }
  lab::Freeze(*node_);
  send(reading, /*writes=*/false);
  send(writing, /*writes=*/true);
  Must(node_->Stop(SIGKILL));
  const absl::Status harmless = reading.Receive().status();
  EXPECT_TRUE(Fails(harmless, kUnavailable, node_->address()));
  EXPECT_FALSE(OutcomeUnknown(harmless));
  EXPECT_TRUE(OutcomeUnknown(writing.Receive().status()));
}

TEST(ClientLimitTest, ARequestPastTheNodesLimitFailsAlone) {
  const auto node = StartNode({"--grpc-max-message-size", "2mb"});
  EXPECT_EQ(node->client().Set("k", std::string(3 << 20, 'x')).status().code(), kResourceExhausted);
  EXPECT_TRUE(Must(node->client().Set("k", "v")));
}

TEST(AdminClientTest, ChangesAllOptionsOrNone) {
  const auto node = StartNode();
  Must(node->admin().SetOptions({{"hz", "20"}}));
  EXPECT_TRUE(Fails(node->admin().SetOptions({{"hz", "30"}, {"loglevel", "loud"}}),
                    kInvalidArgument, "loglevel"));
  EXPECT_EQ(Must(node->admin().GetOptions("h?")).at("hz"), "20");
}

TEST(AdminClientTest, StepsAPausedReplicaThatRefusesWrites) {
  const auto primary = StartNode();
  const auto replica = StartNode(primary->ReplicaFlags());
  EXPECT_TRUE(Fails(replica->client().Set("k", "v"), kFailedPrecondition, "READONLY"));
  EXPECT_TRUE(Fails(primary->admin().PauseReplica(), kFailedPrecondition, "primary"));
  EXPECT_TRUE(Fails(replica->admin().StepReplica(0), kInvalidArgument, "at least one"));

  EXPECT_EQ(Must(replica->admin().PauseReplica()).sequence, 0);
  Must(primary->client().Command({"MSET", "a", "1", "b", "2"}));
  Must(primary->client().Delete("a"));
  ASSERT_TRUE(lab::WaitUntilReceived(*replica, 3));
  const StepResult step = Must(replica->admin().StepReplica());
  EXPECT_EQ(step.applied, 1);
  EXPECT_EQ(step.records.size(), 2);

  const NodeStatus status = Must(replica->admin().Status());
  EXPECT_EQ(status.role, Role::kReplica);
  EXPECT_EQ(status.position, step.position);
  EXPECT_EQ(status.keys, 2);
  EXPECT_TRUE(status.upstream->paused);
  EXPECT_EQ(status.upstream->address, primary->address());
  EXPECT_EQ(Must(primary->admin().Status()).replicas.at(0).address, replica->address());

  Must(replica->admin().ResumeReplica());
  EXPECT_TRUE(lab::WaitUntilApplied(*replica, 3));
}

}  // namespace
}  // namespace lapse::sdk
