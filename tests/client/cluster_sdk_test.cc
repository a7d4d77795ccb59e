// A client from Client::Connect, against real clusters.

#include <atomic>
#include <future>
#include <limits>
#include <set>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "lapse/collections.h"
#include "lapse/scan.h"
#include "lapse/url.h"
#include "tests/client/slow_link.h"
#include "tests/client/support.h"
#include "tests/support/run_process.h"

namespace lapse::sdk {
namespace {

using lab::Fails;
using lab::LocalNode;
using lab::StartNode;
using lab::WaitUntil;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using enum absl::StatusCode;

constexpr absl::Duration kLongTtl = absl::Hours(1);
constexpr absl::Duration kBrief = absl::Milliseconds(300);

Client Connect(const std::string& url) {
  return Must(Client::Connect(url, {.timeout = lab::kPatience}));
}

int64_t Stat(const LocalNode& node, const std::string& name) {
  const std::string info = Must(node.client().Command({"INFO", "everything"})).bytes;
  return std::stoll(info.substr(info.find("\n" + name + ":") + name.size() + 2));
}

Event NextEvent(Watcher& watcher) { return Must(watcher.Next(lab::kPatience)).value(); }

TEST(UrlTest, ReadsEveryPart) {
  const Url url =
      Must(ParseUrl(" lapses://default:p%40s/s?@a:1,[::1]/3?read=0.25&timeout=2&"
                    "tls_ca=/my%20ca\n"));
  EXPECT_THAT(url.addresses, ElementsAre("a:1", "[::1]:7379"));
  const ClientOptions options = url.Over({.credentials = {.tls = TlsOptions{.key_file = "key"}}});
  EXPECT_EQ(options.credentials.password, "p@s/s?");
  EXPECT_EQ(options.credentials.tls.value().ca_file, "/my ca");
  EXPECT_EQ(options.credentials.tls.value().key_file, "key");
  EXPECT_EQ(options.database, 3);
  EXPECT_EQ(options.timeout, absl::Seconds(2));
  EXPECT_EQ(std::get<MaxStaleness>(options.read).limit, absl::Milliseconds(250));
}

TEST(UrlTest, NamesAFaultAndNeverThePassword) {
  const std::map<std::string, std::string> cases = {{"redis://:secret@h", "unknown scheme"},
                                                    {"secret@h", "the only user is default"},
                                                    {":secret%@h", "hex digits"},
                                                    {":secret@h,", "the host"},
                                                    {":secret@h/x", "the database"},
                                                    {"h?password=secret", "the parameter"},
                                                    {":secret@h?read=soon", "read is"},
                                                    {":secret@h?timeout=0", "timeout is"},
                                                    {":secret@h?timeout=nan", "timeout is"},
                                                    {":secret@h?tls_ca=f", "lapses://"},
                                                    {"lapses://h?tls_ca=/none", "/none"},
                                                    {"lapses://h?tls_key=/none", "together"}};
  for (const auto& [url, reason] : cases) {
    const absl::Status status = Client::Connect(url).status();
    EXPECT_TRUE(Fails(status, kInvalidArgument, reason)) << url;
    EXPECT_THAT(status.ToString(), Not(HasSubstr("secret")));
  }
}

class OneNodeTest : public ::testing::Test {
 protected:
  const std::unique_ptr<LocalNode> node_ = StartNode({"--grpc-max-message-size", "2mb"});
  const Client client_ = Connect(node_->address());
};

TEST_F(OneNodeTest, EachOfManyConcurrentCallsGetsItsOwnAnswer) {
  std::vector<Future<int64_t>> sums;
  sums.reserve(3000);
  for (int i = 0; i < 3000; ++i) {
    sums.push_back(client_.WithDatabase(i % 3).Async().Increment(absl::StrCat(i / 3), i));
  }
  for (int i = 0; i < 3000; ++i) ASSERT_EQ(Must(sums[i].get()), i);
  EXPECT_EQ(Must(client_.WithDatabase(2).Get("7")), "23");
}

TEST_F(OneNodeTest, TheLastCopyWaitsForItsCallsAndMayEndInACallback) {
  Connect(node_->address()).Async().Set("k", "v", {}, nullptr);
  EXPECT_EQ(Must(client_.Get("k")), "v");

  std::promise<absl::Status> waited;
  {
    const Client client = Connect(node_->address());
    client.Async().Get(
        "k", [&waited, client](const auto&) { waited.set_value(client.Get("k").status()); });
  }
  EXPECT_TRUE(Fails(waited.get_future().get(), kFailedPrecondition, "a callback cannot wait"));
}

TEST_F(OneNodeTest, AnOversizedValueFailsAloneAndLargeRepliesDoNotCrowdEachOther) {
  const AsyncClient async = client_.Async();
  ASSERT_TRUE(Must(client_.Set("large", std::string(1'500'000, 'x'))));
  auto oversized = async.Set("k", std::string(3 << 20, 'x'));
  std::vector<Future<std::optional<std::string>>> reads;
  reads.reserve(6);
  for (int i = 0; i < 6; ++i) reads.push_back(async.Get("large"));
  const absl::Status refusal = oversized.get().status();
  EXPECT_TRUE(Fails(refusal, kResourceExhausted, "grpc-max-message-size"));
  EXPECT_FALSE(OutcomeUnknown(refusal));
  for (auto& read : reads) EXPECT_EQ(Must(read.get()).value().size(), 1'500'000);
  EXPECT_TRUE(Fails(client_.Command({"MGET", "large", "large"}), kResourceExhausted, "TOOBIG"));
}

TEST_F(OneNodeTest, ACommandThatWaitsHoldsUpNoOtherCall) {
  auto waiting = client_.WithTimeout(kLongTtl).Async().Command({"WAIT", "1", "0"});
  EXPECT_TRUE(Must(client_.Set("k", "v")));
  EXPECT_EQ(Must(client_.Get("k")), "v");
  const auto replica = StartNode(node_->ReplicaFlags());
  EXPECT_EQ(Must(waiting.get()).integer, 1);
}

TEST_F(OneNodeTest, AWriteThatWasSentAndNotAnsweredSaysSoAndIsNotRepeated) {
  ASSERT_EQ(Must(client_.Increment("n")), 1);
  Must(node_->admin().PauseWrites(kLongTtl));
  auto cut_off = client_.Async().Increment("n");
  const absl::Status late = client_.WithTimeout(kBrief).Increment("n").status();
  EXPECT_TRUE(Fails(late, kDeadlineExceeded, node_->address()));
  EXPECT_EQ(Must(client_.Get("n")), "1");
  Must(node_->Restart(SIGKILL));
  const absl::Status lost = cut_off.get().status();
  EXPECT_TRUE(OutcomeUnknown(lost)) << lost;
  EXPECT_EQ(Must(client_.Increment("n")), 2);
}

TEST_F(OneNodeTest, CallsToADeadNodeNameItAndWaitForItsReturn) {
  ASSERT_TRUE(Must(client_.Set("k", "v")));
  Must(node_->Stop(SIGKILL));
  const Client hasty = client_.WithTimeout(kBrief);
  EXPECT_TRUE(WaitUntil([&] { return Fails(hasty.Get("k"), kUnavailable, "refused"); }));
  const absl::Status unsent = hasty.Set("k", "w").status();
  EXPECT_TRUE(Fails(unsent, kUnavailable, node_->address()));
  EXPECT_FALSE(OutcomeUnknown(unsent));
  auto patient = client_.Async().Increment("n");
  Must(node_->Restart());
  EXPECT_EQ(Must(patient.get()), 1);
  EXPECT_EQ(Must(client_.Get("k")), "v");
}

TEST_F(OneNodeTest, ANodeThatRefusesThePasswordDoesNotEndTheWaitForOneThatTookIt) {
  const auto guarded = StartNode();
  Must(guarded->admin().SetOptions({{"requirepass", "secret"}}));
  const Client client = Connect(node_->address() + "," + guarded->address());
  ASSERT_EQ(Must(client.Increment("n")), 1);
  Must(node_->Stop(SIGKILL));
  EXPECT_TRUE(WaitUntil([&] {
    const absl::Status status = client.WithTimeout(kBrief).Get("n").status();
    return Fails(status, kUnavailable, "refused") && Fails(status, kUnavailable, "NOAUTH");
  }));
  auto patient = client.Async().Increment("n");
  Must(node_->Restart());
  EXPECT_EQ(Must(patient.get()), 2);
}

TEST_F(OneNodeTest, ANodeThatTakesOverASecondToAnswerIsReached) {
  Must(client_.Set("k", "v"));
  const lab::SlowLink link(node_->grpc_port(), std::chrono::milliseconds(1050));
  EXPECT_EQ(Must(Connect(link.address()).Get("k")), "v");
}

TEST_F(OneNodeTest, AWatcherThatOnlyPollsReconnectsOverASlowLink) {
  const lab::SlowLink link(node_->grpc_port(), std::chrono::milliseconds(150));
  Watcher watcher = Must(Connect(link.address()).Watch(""));
  Must(node_->Restart(SIGKILL));
  Must(node_->client().Set("k", "v"));
  EXPECT_TRUE(WaitUntil([&] { return Must(watcher.Next(absl::ZeroDuration())).has_value(); }));
}

TEST_F(OneNodeTest, ARefusedWriteIsRetriedButNotABatchThatHasWritten) {
  Batch batch;
  batch.Increment("n");
  batch.Command({"CONFIG", "SET", "min-replicas-to-write", "1"});
  batch.Increment("n");
  EXPECT_TRUE(Fails(Must(client_.Run(std::move(batch))).FirstError(), kUnavailable, "NOREPLICAS"));
  const int64_t refusals = Stat(*node_, "total_error_replies");
  auto sum = client_.Async().Increment("n");
  ASSERT_TRUE(WaitUntil([&] { return Stat(*node_, "total_error_replies") > refusals; }));
  Must(node_->admin().SetOptions({{"min-replicas-to-write", "0"}}));
  EXPECT_EQ(Must(sum.get()), 2);
}

TEST_F(OneNodeTest, AScriptThatWritesAndFailsRunsOnceWhateverItsErrorSays) {
  const std::string script = "redis.call('incr', KEYS[1]) return redis.error_reply(ARGV[1])";
  for (const std::string word : {"LOADING", "READONLY", "NOREPLICAS", "STALE", "LOST"}) {
    EXPECT_TRUE(Fails(client_.Command({"EVAL", script, "1", word, word + " of my own"}),
                      kInvalidArgument, word));
    EXPECT_EQ(Must(client_.Get(word)), "1");
  }
}

TEST_F(OneNodeTest, AnErrorHasTheNodesReasonInAResultAndInACallOfItsOwn) {
  const Client direct = Must(Client::ConnectToNode(node_->address()));
  Must(client_.Command({"RPUSH", "list", "x"}));
  EXPECT_EQ(ReasonOf(client_.Get("list").status()), ErrorReason::kWrongType);
  EXPECT_EQ(ReasonOf(direct.Get("list").status()), ErrorReason::kWrongType);
  EXPECT_EQ(ReasonOf(direct.Command({"NOPE"}).status()), ErrorReason::kUnspecified);

  Must(node_->admin().SetOptions({{"min-replicas-to-write", "1"}}));
  const absl::Status refusal = direct.Increment("n").status();
  EXPECT_EQ(ReasonOf(refusal), ErrorReason::kNoReplicas);
  EXPECT_FALSE(OutcomeUnknown(refusal));
}

TEST_F(OneNodeTest, AKeyScanSeesEachMatchingKeyOnce) {
  std::multiset<std::string> expected;
  Batch batch;
  for (int i = 0; i < 500; ++i) {
    batch.Set(absl::StrCat("other:", i), "v");
    if (i % 50 == 0) batch.Set(*expected.insert(absl::StrCat("user:", i)), "v");
  }
  Must(Must(client_.Run(std::move(batch))).FirstError());
  KeyScan scan(client_, {.pattern = "user:*", .count = 10});
  std::multiset<std::string> found;
  for (const std::string& key : scan) found.insert(key);
  EXPECT_EQ(found, expected);
  EXPECT_TRUE(scan.status().ok());

  KeyScan failing(client_.WithDatabase(99));
  EXPECT_TRUE(failing.begin() == KeyScan::end());
  EXPECT_TRUE(Fails(failing.status(), kInvalidArgument, "out of range"));
}

TEST_F(OneNodeTest, HashesAndListsHaveTypedCalls) {
  const Hash hash(client_, "hash");
  EXPECT_EQ(Must(hash.Set({{"a", "1"}, {"b", "2"}})), 2);
  EXPECT_EQ(Must(hash.Increment("a", 4)), 5);
  EXPECT_EQ(Must(hash.Remove({"b", "c"})), 1);
  EXPECT_EQ(Must(hash.Get("b")), std::nullopt);
  EXPECT_TRUE(Must(hash.Contains("a")));
  EXPECT_EQ(Must(hash.Size()), 1);
  EXPECT_THAT(Must(hash.GetAll()), ElementsAre(std::pair("a", "5")));

  const List list(client_, "list");
  EXPECT_EQ(Must(list.PushBack({"b", "c", "d", "e"})), 4);
  EXPECT_EQ(Must(list.PushFront({"a"})), 5);
  EXPECT_EQ(Must(list.PopFront()), "a");
  EXPECT_EQ(Must(list.PopBack()), "e");
  Must(list.Trim(1, -1));
  EXPECT_EQ(Must(list.At(-1)), "d");
  EXPECT_EQ(Must(list.PushBack({})), 2);
  EXPECT_THAT(Must(list.Range()), ElementsAre("c", "d"));
  EXPECT_TRUE(Fails(List(client_, "hash").Size(), kInvalidArgument, "WRONGTYPE"));
}

TEST_F(OneNodeTest, SetsAndSortedSetsHaveTypedCalls) {
  const Set set(client_, "set");
  EXPECT_EQ(Must(set.Add({"a", "b", "a"})), 2);
  EXPECT_EQ(Must(set.Remove({"a"})), 1);
  EXPECT_FALSE(Must(set.Contains("a")));
  EXPECT_EQ(Must(set.Size()), 1);
  EXPECT_THAT(Must(set.Members()), ElementsAre("b"));

  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const SortedSet ranks(client_, "ranks");
  EXPECT_EQ(Must(ranks.Add({{"a", 0.1}, {"b", kInfinity}, {"c", -3}, {"d", 0}})), 4);
  EXPECT_EQ(Must(ranks.Remove({"d"})), 1);
  EXPECT_EQ(Must(ranks.Increment("a", 0.2)), 0.1 + 0.2);
  EXPECT_EQ(Must(ranks.Score("b")), kInfinity);
  EXPECT_EQ(Must(ranks.Rank("a")), 1);
  EXPECT_EQ(Must(ranks.Rank("d")), std::nullopt);
  EXPECT_EQ(Must(ranks.Size()), 3);
  EXPECT_THAT(Must(ranks.Range(-1, -1)), ElementsAre(Scored{"b", kInfinity}));
  EXPECT_THAT(Must(ranks.RangeByScore(-kInfinity, 0)), ElementsAre(Scored{"c", -3}));
}

TEST_F(OneNodeTest, AHundredCallersOnFourClientsRunTheLoaderOnce) {
  const std::vector clients = {client_, Connect(node_->address()), Connect(node_->address()),
                               Connect(node_->address())};
  std::atomic<int> loads = 0;
  const auto loader = [&]() -> absl::StatusOr<std::string> {
    ++loads;
    EXPECT_TRUE(WaitUntil([&] { return Stat(*node_, "keyspace_misses") >= 200; }));
    return "loaded";
  };
  {
    std::vector<std::jthread> callers;
    callers.reserve(100);
    for (int i = 0; i < 100; ++i) {
      callers.emplace_back([&, i] {
        const auto value = clients[i % 4].GetOrLoad("hot", kLongTtl, loader, {.lease = kLongTtl});
        EXPECT_EQ(value.value_or("failed"), "loaded") << value.status();
      });
    }
  }
  EXPECT_EQ(loads, 1);
  EXPECT_EQ(Must(client_.Command({"DBSIZE"})).integer, 1);
}

TEST_F(OneNodeTest, ALeaseIsRenewedWhileItsLoaderLivesAndPassesOnWhenItFailsOrDies) {
  const auto renewing = [&]() -> absl::StatusOr<std::string> {
    const auto deadline = [&] { return Must(client_.Command({"PEXPIRETIME", "lapse:lease:k"})); };
    const int64_t first = deadline().integer;
    EXPECT_TRUE(WaitUntil([&] { return deadline().integer > first; }));
    return absl::NotFoundError("no such row");
  };
  EXPECT_TRUE(Fails(client_.GetOrLoad("k", kLongTtl, renewing, {.lease = absl::Seconds(3)}),
                    kNotFound, "row"));
  EXPECT_EQ(Must(client_.Get("lapse:lease:k")), std::nullopt);

  const auto loader = [] { return "loaded"; };
  Must(client_.Set("lapse:lease:k", "a dead process", {.expiry = kLongTtl}));
  EXPECT_TRUE(Fails(client_.GetOrLoad("k", kLongTtl, loader, {.max_wait = absl::Milliseconds(20)}),
                    kDeadlineExceeded, "another caller"));
  Must(client_.Expire("lapse:lease:k", absl::Milliseconds(50)));
  EXPECT_EQ(Must(client_.GetOrLoad("k", kLongTtl, loader)), "loaded");
}

TEST_F(OneNodeTest, JitterSpreadsDeadlinesBelowTheTtl) {
  const auto loader = [] { return "v"; };
  std::set<int64_t> hours;
  for (int i = 0; i < 20; ++i) {
    Must(client_.GetOrLoad(absl::StrCat(i), 100 * kLongTtl, loader, {.jitter = 0.5}));
    hours.insert(
        absl::ToInt64Hours(absl::Ceil(Must(client_.Ttl(absl::StrCat(i))).value(), kLongTtl)));
  }
  EXPECT_GT(hours.size(), 3);
  EXPECT_GE(*hours.begin(), 50);
  EXPECT_LE(*hours.rbegin(), 100);
  EXPECT_TRUE(
      Fails(client_.GetOrLoad("k", kLongTtl, loader, {.jitter = 1}), kInvalidArgument, "jitter"));
}

TEST_F(OneNodeTest, AWatcherMissesNothingAcrossARestart) {
  Watcher watcher = Must(client_.Watch("a"));
  EXPECT_FALSE(Must(watcher.Next(absl::Milliseconds(1))).has_value());
  Must(client_.Command({"MSET", "a1", "v", "b", "v", "a2", "v"}));
  const Event first = NextEvent(watcher);
  EXPECT_EQ(first.key, "a1");
  Must(node_->Restart(SIGKILL));
  Must(node_->client().Expire("a1", absl::Milliseconds(50)));
  EXPECT_EQ(NextEvent(watcher).key, "a2");
  const Event timed = NextEvent(watcher);
  const Event expired = NextEvent(watcher);
  EXPECT_EQ(timed.kind, Event::Kind::kDeadlineChanged);
  EXPECT_EQ(expired.kind, Event::Kind::kExpired);
  EXPECT_EQ(expired.deadline.value(), timed.deadline.value());

  Watcher resumed = Must(client_.Watch("a", {.after = first.position}));
  EXPECT_EQ(NextEvent(resumed).key, "a2");
  EXPECT_TRUE(Fails(client_.Watch("", {.after = Position{1, 2, 3}}), kDataLoss, "LOST"));
}

class ClusterTest : public ::testing::Test {
 protected:
  // Only a read that the replica answers counts as a hit there.
  void AwaitReplicaReads(const Client& client) const {
    const int64_t before = Stat(*replica_, "keyspace_hits");
    ASSERT_TRUE(WaitUntil([&] {
      Must(client.Get("seed"));
      return Stat(*replica_, "keyspace_hits") > before;
    }));
  }

  void SetUp() override {
    Must(client_.Set("seed", "v"));
    AwaitReplicaReads(client_);
  }

  const std::unique_ptr<LocalNode> primary_ = StartNode();
  const std::unique_ptr<LocalNode> replica_ = StartNode(primary_->ReplicaFlags());
  const Client client_ = Connect(replica_->address());
};

TEST_F(ClusterTest, EachReadChoiceGetsWhatItAsksOfAReplicaThatIsBehind) {
  Must(replica_->admin().PauseReplica());
  Must(client_.Set("k", "new"));
  const std::vector<std::pair<Client, std::optional<std::string>>> cases = {
      {client_, "new"},
      {client_.NewSession(), std::nullopt},
      {Must(Connect(primary_->address()).WithToken(client_.Token())), "new"},
      {client_.WithRead(FromAny{}), std::nullopt},
      {client_.NewSession().WithRead(FromPrimary{}), "new"},
      {client_.WithRead(MaxStaleness{kLongTtl}), std::nullopt},
      {client_.WithRead(MaxStaleness{absl::ZeroDuration()}), "new"}};
  // Together, so that reads with different bounds share batches.
  std::vector<Future<std::optional<std::string>>> reads;
  reads.reserve(700);
  for (size_t i = 0; i < 700; ++i) reads.push_back(cases[i % cases.size()].first.Async().Get("k"));
  size_t stale = 0;
  for (size_t i = 0; i < reads.size(); ++i) {
    const std::optional<std::string> value = Must(reads[i].get());
    if (cases[i % cases.size()].second) {
      EXPECT_EQ(value, "new") << i % cases.size();
    }
    if (!value) ++stale;
  }
  EXPECT_GT(stale, 0);
  EXPECT_TRUE(Fails(client_.WithToken("junk"), kInvalidArgument, "not a token"));
}

TEST_F(ClusterTest, AtomicBatchesAreRoutedAndBoundedAsAWhole) {
  Must(replica_->admin().PauseReplica());
  Batch write({.atomic = true});
  write.Get("k");
  write.Command({"SET", "k", "new"});
  Must(Must(client_.Run(std::move(write))).FirstError());
  const Client unbounded = client_.WithRead(FromAny{});
  std::vector<Future<BatchResults>> reads;
  Slot<std::optional<std::string>> value;
  for (int i = 0; i < 100; ++i) {
    Batch read({.atomic = true});
    value = read.Get("k");
    reads.push_back((i % 2 == 0 ? unbounded : client_).Async().Run(std::move(read)));
  }
  size_t stale = 0;
  for (size_t i = 0; i < reads.size(); ++i) {
    const bool fresh = Must(Must(reads[i].get())[value]).has_value();
    EXPECT_TRUE(fresh || i % 2 == 0) << i;
    stale += fresh ? 0 : 1;
  }
  EXPECT_GT(stale, 0);
}

TEST_F(ClusterTest, TenThousandPairsSeeNoStaleAnswerFromADelayedReplica) {
  Must(replica_->admin().SetOptions({{"replica-apply-delay-ms", "500"}}));
  std::atomic<int> fresh = 0;
  {
    std::vector<std::jthread> users;
    users.reserve(20);
    for (int user = 0; user < 20; ++user) {
      users.emplace_back([&, key = absl::StrCat("user:", user), own = client_.NewSession()] {
        for (int i = 0; i < 500; ++i) {
          const std::string value = absl::StrCat(i);
          if (own.Set(key, value).ok() && own.Get(key).value_or(std::nullopt) == value) ++fresh;
        }
      });
    }
  }
  EXPECT_EQ(fresh, 10'000);
  EXPECT_GT(Stat(*replica_, "stale_reads_refused"), 0);
}

TEST_F(ClusterTest, ReadsOutliveAFrozenReplicaAndThenADeadPrimary) {
  const Client any = client_.WithRead(FromAny{});
  lab::Freeze(*replica_);
  EXPECT_EQ(Must(any.Get("seed")), "v");
  replica_->process().Signal(SIGCONT);
  AwaitReplicaReads(any);
  Must(primary_->Stop(SIGKILL));
  EXPECT_EQ(Must(client_.Get("seed")), "v");
}

TEST_F(ClusterTest, WritersAndAWatcherFollowAPromotionAndLoseNothing) {
  Watcher watcher = Must(client_.Watch("n"));
  std::atomic<int> made = 0;
  {
    std::vector<std::jthread> writers(3);
    for (std::jthread& writer : writers) {
      writer = std::jthread([&](const std::stop_token& stop) {
        for (; !stop.stop_requested(); ++made) {
          EXPECT_EQ(client_.Increment("n").status(), absl::OkStatus());
        }
      });
    }
    ASSERT_TRUE(WaitUntil([&] { return made > 50; }));
    const auto promoted =
        Must(lab::RunProcess({lab::kLapse, "--url", replica_->address(), "promote"}));
    ASSERT_EQ(promoted.exit_code, 0) << promoted.standard_error;
    const int before = made;
    ASSERT_TRUE(WaitUntil([&] { return made > before + 50; }));
  }
  EXPECT_EQ(Must(client_.Get("n")), std::to_string(made));
  uint64_t sequence = 1;
  for (int i = 0; i < made; ++i) ASSERT_EQ(NextEvent(watcher).position.sequence, ++sequence);
}

TEST_F(ClusterTest, ASessionHearsOnceOfAWriteThatAFailoverLostEvenIfItHasWrittenSince) {
  Must(replica_->Stop());
  Must(client_.Set("k", "lost"));
  const Client writer = Must(client_.WithToken(client_.Token()));
  Must(primary_->Stop(SIGKILL));
  Must(replica_->Launch());
  EXPECT_TRUE(Fails(client_.Get("k"), kDataLoss, "LOST"));
  EXPECT_EQ(Must(client_.Get("k")), std::nullopt);
  Must(writer.Set("other", "v"));
  EXPECT_TRUE(Fails(writer.Get("other"), kDataLoss, "LOST"));
  EXPECT_EQ(Must(writer.Get("other")), "v");
}

TEST_F(ClusterTest, TheFirstReadReportsALostWriteThatLiesBetweenTwoThatSurvived) {
  Must(replica_->Stop());
  Must(primary_->Restart());
  const auto write = [&](const char* key) {
    ASSERT_TRUE(WaitUntil([&] { return client_.Set(key, "v").ok(); }));
  };
  write("lost");
  Must(primary_->Stop(SIGKILL));
  Must(replica_->Launch());
  write("kept");
  EXPECT_TRUE(Fails(client_.Get("lost"), kDataLoss, "LOST"));
  EXPECT_EQ(Must(client_.Get("kept")), "v");
}

TEST_F(ClusterTest, ReadsReturnToAReplicaAfterARestartOfItsPrimaryWithNoWriteSince) {
  Must(primary_->Restart());
  AwaitReplicaReads(Connect(primary_->address()));
}

TEST_F(ClusterTest, ReadsAndAWatcherLeaveAPrimaryThatStopsAnsweringAndNeverGoBack) {
  const auto heir = StartNode(primary_->ReplicaFlags());
  ASSERT_TRUE(lab::WaitUntilApplied(*heir, 1));
  const Client client = Connect(primary_->address() + "," + heir->address());
  Watcher watcher = Must(client.Watch("k"));
  lab::Freeze(*primary_);
  Must(heir->client().Command({"REPLICAOF", "NO", "ONE"}));
  Must(heir->client().Set("k", "new"));
  EXPECT_EQ(NextEvent(watcher).key, "k");
  primary_->process().Signal(SIGCONT);
  const Client bounded = client.WithRead(MaxStaleness{kLongTtl});
  for (int i = 0; i < 10; ++i) EXPECT_EQ(Must(bounded.Get("k")), "new");
}

TEST_F(ClusterTest, AClientStaysWithAPrimaryThatAnswersWhenAReplicaIsDetached) {
  Must(replica_->client().Command({"REPLICAOF", "NO", "ONE"}));
  const auto follower = StartNode(replica_->ReplicaFlags());
  const auto sibling = StartNode(primary_->ReplicaFlags());
  // By the time it reads from the sibling, it has asked the others again too.
  ASSERT_TRUE(WaitUntil([&] {
    Must(client_.Get("seed"));
    return Stat(*sibling, "keyspace_hits") > 0;
  }));
  const sdk::Position before = Must(replica_->admin().Status()).position;
  Must(client_.Set("k", "v"));
  ASSERT_TRUE(lab::WaitUntilApplied(*sibling, before.sequence + 1));
  for (int i = 0; i < 10; ++i) EXPECT_EQ(Must(client_.WithRead(FromAny{}).Get("k")), "v");
  EXPECT_EQ(Must(replica_->admin().Status()).position, before);

  Must(primary_->Stop(SIGKILL));
  ASSERT_TRUE(WaitUntil([&] { return client_.Set("k", "moved").ok(); }));
  EXPECT_EQ(Must(replica_->client().Get("k")), "moved");
}

TEST_F(ClusterTest, NoReadThatAskedForThePrimaryIsAnsweredByANodeThatWasDemoted) {
  const std::vector<std::string> script = {"EVAL", "return redis.call('GET', 'seed')", "0"};
  const Client strict = client_.WithRead(FromPrimary{});
  Pipeline pipeline = client_.OpenPipeline();
  // Each has a router of its own, which has yet to hear of the demotion.
  const Client scripted = Connect(primary_->address());
  const Client bounded = Connect(primary_->address()).WithRead(FromPrimary{});
  Must(scripted.Command(script));
  Must(bounded.Get("seed"));
  Must(primary_->client().Command({"REPLICAOF", "127.0.0.1", absl::StrCat(replica_->port())}));

  EXPECT_FALSE(scripted.WithTimeout(kBrief).Command(script).ok());
  const ReadBound token{.after = Must(ParseToken(client_.Token()))};
  EXPECT_FALSE(bounded.WithBound(token).WithTimeout(kBrief).Get("seed").ok());
  EXPECT_FALSE(strict.WithTimeout(kBrief).Get("seed").ok());
  Batch batch;
  const auto read = batch.Get("seed");
  Must(pipeline.Send(std::move(batch)));
  EXPECT_TRUE(Fails(Must(pipeline.Receive())[read], kUnavailable, "MASTERDOWN"));
  EXPECT_EQ(Must(client_.WithRead(FromAny{}).Get("seed")), "v");

  auto waiting = strict.Async().Get("seed");
  Must(replica_->client().Command({"REPLICAOF", "NO", "ONE"}));
  EXPECT_EQ(Must(waiting.get()), "v");
}

}  // namespace
}  // namespace lapse::sdk
