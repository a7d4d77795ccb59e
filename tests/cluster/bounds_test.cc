// Tokens and staleness limits, and what becomes of commands that have to wait.
#include <list>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tests/cluster/relay.h"
#include "tests/cluster/test_node.h"

namespace lapse::cluster {
namespace {

using ::testing::Each;
using ::testing::StartsWith;

constexpr absl::Duration kBriefly = absl::Milliseconds(10);

Words Patient() { return {"--replica-read-wait-ms", "3600000"}; }

sdk::Position Write(const TestNode& primary, const std::string& value) {
  sdk::Position position;
  Must(primary->client().Set("k", value, {}, &position));
  return position;
}

// Returns once the node has tried the first of `requests`, since it answers a turn as a whole.
void SendAndAwaitTry(RespClient& client, const std::string& requests) {
  client.Send("ECHO tried\r\n" + requests);
  ASSERT_EQ(client.Read().text, "$tried");
}

// The same for a read of `k`. The batch changes an option first, which even a replica shows.
sdk::Slot<std::optional<std::string>> SendAndAwaitTry(TestNode& node, sdk::Pipeline& pipeline) {
  const std::string hz = absl::StrCat(node.Number("hz") + 1);
  sdk::Batch batch;
  batch.Command({"CONFIG", "SET", "hz", hz});
  const auto slot = batch.Get("k");
  Must(pipeline.Send(std::move(batch)));
  EXPECT_TRUE(lab::WaitUntil([&] { return node.Info("hz") == hz; }));
  return slot;
}

// The value of `k` or else the error, as each kind of gRPC call reads it.
Words ReadEveryWay(const TestNode& node, const sdk::ReadBound& bound) {
  const sdk::Client client = node->client().WithBound(bound);
  const auto text = [](const absl::StatusOr<std::optional<std::string>>& read) {
    return read.ok() ? read->value_or("nil") : read.status().ToString();
  };
  sdk::Batch batch;
  sdk::Batch streamed;
  const auto slot = batch.Get("k");
  streamed.Get("k");
  sdk::Pipeline pipeline = client.OpenPipeline();
  Must(pipeline.Send(std::move(streamed)));
  const auto value = client.Get("k");
  Words answers = {text(value), text(Must(client.Run(std::move(batch)))[slot]),
                   text(Must(pipeline.Receive())[slot])};
  // These have no value to show, but must fail or succeed alike.
  for (const absl::Status& status :
       {client.Ttl("k").status(), client.Scan(0).status(), client.Command({"DBSIZE"}).status()}) {
    answers.push_back(status.ok() && value.ok() ? text(value) : status.ToString());
  }
  return answers;
}

TEST(TokenTest, BothProtocolsAndTheSdkSpellAPositionAlike) {
  TestNode primary;
  const sdk::Position position = Write(primary, "v");
  EXPECT_EQ(primary.Ask("LAPSE.POSITION"), "$" + sdk::FormatToken(position));
  primary.Do("SET mine 1");
  Write(primary, "v2");
  EXPECT_EQ(Must(sdk::ParseToken(primary.Ask("LAPSE.POSITION").substr(1))).sequence, 2);
  for (const char* bad : {"", "1", "1-2-3", "1-000000000000000g-3", "1-000000000000000A-3",
                          "01-000000000000000a-3", "1-000000000000000a-3-4", "1-000000000000000a-",
                          "1-000000000000000a-18446744073709551616"}) {
    EXPECT_THAT(primary.Run({"LAPSE.AFTER", bad}), StartsWith("-ERR")) << bad;
    EXPECT_FALSE(sdk::ParseToken(bad).ok()) << bad;
  }
}

TEST(TokenTest, ReadOnAChainedReplicaSeesEachWriteOfABusyWriter) {
  TestNode primary;
  const TestNode middle(primary->ReplicaFlags());
  TestNode last(middle->ReplicaFlags(Patient()));
  for (int i = 0; i < 20; ++i) {
    const std::string value = absl::StrCat("v", i);
    last.Do("LAPSE.AFTER " + sdk::FormatToken(Write(primary, value + "resp")));
    ASSERT_EQ(last.Ask("GET k"), "$" + value + "resp");
    ASSERT_THAT(ReadEveryWay(last, {.after = Write(primary, value)}), Each(value));
    Write(primary, value + "fresh");
    ASSERT_THAT(ReadEveryWay(last, {.max_staleness = absl::ZeroDuration()}), Each(value + "fresh"));
  }
}

TEST(TokenTest, ReplicaThatStaysBehindSaysSo) {
  TestNode primary;
  TestNode replica(primary->ReplicaFlags({"--replica-read-wait-ms", "10"}));
  Must(replica->admin().PauseReplica());
  const sdk::Position position = Write(primary, "v");
  EXPECT_THAT(ReadEveryWay(replica, {.after = position}), Each(StartsWith("OUT_OF_RANGE: BEHIND")));
  replica.Do("LAPSE.AFTER " + sdk::FormatToken(position));
  EXPECT_THAT(replica.Ask("GET k"), StartsWith("-BEHIND"));
  replica.Do("LAPSE.AFTER NONE");
  EXPECT_EQ(replica.Ask("GET k"), "nil");

  // Waiting for each read in turn would outlast the test's patience.
  sdk::Batch batch;
  for (int i = 0; i < 10'000; ++i) batch.Get("k");
  const auto results = Must(replica->client().WithBound({.after = position}).Run(std::move(batch)));
  EXPECT_EQ(results.FirstError().code(), absl::StatusCode::kOutOfRange);
}

TEST(TokenTest, WriteThatAFailoverLostIsReportedByEveryNode) {
  TestNode old;
  Relay relay(old->grpc_port());
  TestNode heir(relay.ReplicaFlags(Patient()));
  TestNode chained(heir->ReplicaFlags(Patient()));
  const sdk::Position kept = Write(old, "v1");
  CatchUp(chained, old);
  relay.Cut();
  AWAIT(heir.Info("master_link_status") == "down");
  const sdk::Position lost = Write(old, "v2");
  old.Restart();
  const sdk::Position of_an_unknown_epoch = Write(old, "v3");
  RespClient waiting(heir->port());
  SendAndAwaitTry(waiting, "LAPSE.AFTER " + sdk::FormatToken(lost) + "\r\nGET k\r\n");
  EXPECT_EQ(waiting.Read().text, "+OK");

  heir.Do("REPLICAOF NO ONE");
  EXPECT_THAT(waiting.Read().text, StartsWith("-LOST"));
  for (int i = 0; i < 3; ++i) Write(heir, "v4");  // Past the lost sequences.
  CatchUp(chained, heir);
  for (const TestNode* node : {&heir, &chained}) {
    EXPECT_THAT(ReadEveryWay(*node, {.after = kept}), Each("v4"));
    for (const sdk::Position& position : {lost, of_an_unknown_epoch}) {
      EXPECT_THAT(ReadEveryWay(*node, {.after = position}), Each(StartsWith("DATA_LOSS: LOST")));
    }
  }
}

TEST(StalenessLimitTest, DefaultHoldsUntilAReaderSetsItsOwn) {
  TestNode primary;
  Relay relay(primary->grpc_port());
  TestNode replica(relay.ReplicaFlags(Patient()));
  Write(primary, "v");
  replica.Do("CONFIG SET replica-max-staleness-ms 50");
  EXPECT_THAT(ReadEveryWay(replica, {.max_staleness = absl::ZeroDuration()}), Each("v"));
  EXPECT_EQ(replica.Ask("GET k"), "$v");

  // However patient a read is, it fails once the link is down.
  Must(replica->admin().PauseReplica());
  primary.Do("SET other 1");
  AWAIT(replica.Number("replica_lag_ms") > 100);
  EXPECT_THAT(ReadEveryWay(replica, {.max_wait = kBriefly}),
              Each(StartsWith("OUT_OF_RANGE: STALE")));
  SendAndAwaitTry(replica.resp(), "GET k\r\n");
  relay.Cut();
  EXPECT_THAT(replica.resp().Read().text, StartsWith("-STALE"));

  for (const auto& [limit, reply] : {std::pair{"NONE", "$v"}, std::pair{"DEFAULT", "-STALE"},
                                     std::pair{"3600000", "$v"}, std::pair{"0", "-STALE"}}) {
    replica.Run({"LAPSE.STALENESS", limit});
    EXPECT_THAT(replica.Ask("GET k"), StartsWith(reply)) << limit;
  }
  EXPECT_THAT(ReadEveryWay(replica, {.max_staleness = absl::InfiniteDuration()}), Each("v"));
  EXPECT_THAT(ReadEveryWay(replica, {.max_staleness = -kBriefly}),
              Each(StartsWith("INVALID_ARGUMENT")));
  EXPECT_THAT(ReadEveryWay(primary, {.max_staleness = absl::ZeroDuration()}), Each("v"));
}

TEST(WaitingTest, RequestsBehindAWaitingReadKeepTheirOrderAndOthersAreServed) {
  constexpr int kBehind = 100;
  TestNode primary;
  TestNode replica(primary->ReplicaFlags({"--io-threads", "1", "--replica-read-wait-ms", "60000"}));
  Must(replica->admin().PauseReplica());
  const sdk::Position position = Write(primary, "v");
  RespClient client(replica->port());
  client.Run({"LAPSE.AFTER", sdk::FormatToken(position)});
  SendAndAwaitTry(client, "GET k\r\nECHO 0\r\n*2\r\n$4\r\nEC");
  client.Send("HO\r\n$1\r\n1\r\n");
  for (int i = 2; i < kBehind; ++i) client.Send(absl::StrCat("ECHO ", i, "\r\n"));
  client.EndInput();
  sdk::Pipeline pipeline = replica->client().WithBound({.after = position}).OpenPipeline();
  const auto slot = SendAndAwaitTry(replica, pipeline);
  Must(pipeline.Send({}));

  EXPECT_EQ(replica.Ask("GET k"), "nil");
  EXPECT_EQ(Must(replica->client().Get("k")), std::nullopt);
  Must(replica->admin().ResumeReplica());
  EXPECT_EQ(client.Read().text, "$v");
  for (int i = 0; i < kBehind; ++i) ASSERT_EQ(client.Read().text, absl::StrCat("$", i));
  EXPECT_EQ(client.Read().text, "closed");
  const sdk::BatchResults results = Must(pipeline.Receive());
  EXPECT_EQ(results.size(), 2);
  EXPECT_EQ(Must(results[slot]), "v");
  EXPECT_EQ(results.position(), position);
  EXPECT_EQ(Must(pipeline.Receive()).size(), 0);
}

TEST(WaitingTest, SigtermEndsEveryKindOfWait) {
  TestNode primary;
  TestNode replica(primary->ReplicaFlags(Patient()));
  Must(replica->admin().PauseReplica());
  const sdk::Position position = Write(primary, "v");
  replica.Do("LAPSE.AFTER " + sdk::FormatToken(position));
  const sdk::Client bound = replica->client().WithBound({.after = position});
  {
    sdk::Pipeline abandoned = bound.OpenPipeline();
    SendAndAwaitTry(replica, abandoned);
  }
  EXPECT_EQ(bound.WithTimeout(kBriefly).Get("k").status().code(),
            absl::StatusCode::kDeadlineExceeded);
  sdk::Pipeline pipeline = bound.OpenPipeline();
  SendAndAwaitTry(replica, pipeline);
  SendAndAwaitTry(replica.resp(), "GET k\r\n");
  EXPECT_EQ(replica.Stop(), 0);
  EXPECT_EQ(replica.resp().Read().text, "closed");
  EXPECT_FALSE(pipeline.Receive().ok());

  Must(primary->admin().PauseWrites(absl::Hours(1)));
  std::list<RespClient> clients;
  for (const char* request : {"WAIT 1 0\r\n", "SET k unanswered\r\n"}) {
    SendAndAwaitTry(clients.emplace_back(primary->port()), request);
  }
  primary.Restart();
  for (RespClient& client : clients) EXPECT_EQ(client.Read().text, "closed");
  EXPECT_EQ(primary.Ask("GET k"), "$v");
}

TEST(WaitingTest, ClientThatLeavesIsForgottenAndItsPausedWriteIsNeverMade) {
  TestNode primary;
  Must(primary->admin().PauseWrites(absl::Hours(1)));
  // The last is more than the node reads ahead.
  for (const std::string& request : {std::string("WAIT 1 0\r\n"), std::string("SET k late\r\n"),
                                     Encode({"SET", "k", Noise(2 * kMiB)})}) {
    {
      RespClient client(primary->port());
      SendAndAwaitTry(client, request);
    }
    AWAIT(primary.Number("connected_clients") == 1) << request.substr(0, 20);
  }
  Must(primary->admin().PauseWrites(absl::ZeroDuration()));
  EXPECT_EQ(primary.Ask("SETNX k 1"), ":1");
}

TEST(PauseWritesTest, NothingIsLoggedUntilThePauseEndsAndThenEachWriteIsMadeOnce) {
  TestNode primary({"--active-expire-mode", "off"});
  primary.Do("SET due v PX 1");
  OutliveTtl(1);
  const sdk::Position paused_at = Must(primary->admin().PauseWrites(absl::Hours(1)));
  primary.Do("CONFIG SET active-expire-mode exact");
  RespClient client(primary->port());
  SendAndAwaitTry(client, "INCR resp\r\nINCR resp\r\n");
  sdk::Batch batch;
  batch.Get("due");
  const auto count = batch.Increment("grpc");
  sdk::Pipeline pipeline = primary->client().OpenPipeline();
  Must(pipeline.Send(std::move(batch)));
  AWAIT(primary.Number("keyspace_misses") == 1);
  EXPECT_EQ(primary.Ask("MGET due resp grpc"), "[nil, nil, nil]");
  EXPECT_TRUE(primary.Status().writes_paused);
  EXPECT_EQ(primary.Status().position, paused_at);

  Must(primary->admin().PauseWrites(kBriefly));
  EXPECT_EQ(client.Read().text, ":1");
  EXPECT_EQ(client.Read().text, ":2");
  EXPECT_EQ(Must(Must(pipeline.Receive())[count]), 1);
  AWAIT(primary.Number("expired_keys") == 1);
  for (const absl::Duration bad : {-kBriefly, absl::Hours(2), absl::InfiniteDuration()}) {
    EXPECT_EQ(primary->admin().PauseWrites(bad).status().code(),
              absl::StatusCode::kInvalidArgument);
  }
}

}  // namespace
}  // namespace lapse::cluster
