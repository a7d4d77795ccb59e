// Runs lapse against several nodes: promote, verify, and reads with a bound.
#include <sys/resource.h>

#include <atomic>
#include <filesystem>
#include <memory>
#include <string>
#include <thread>

#include "absl/strings/str_cat.h"
#include "client/lab/os/child_process.h"
#include "tests/client/run_lapse.h"
#include "tests/client/support.h"
#include "tests/support/run_process.h"

namespace lapse::lab {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

sdk::NodeStatus StatusOf(const LocalNode& node) { return Must(node.admin().Status()); }

std::string Info(const LocalNode& node) { return Must(node.client().Command({"INFO"})).bytes; }

// Increments keys on whichever of two nodes takes writes, until it is stopped.
class Load {
 public:
  Load(const LocalNode& first, const LocalNode& second)
      : thread_([this, &first, &second](const std::stop_token& stop) {
          for (bool on_first = true; !stop.stop_requested();) {
            if (!Write(on_first ? first : second)) on_first = !on_first;
          }
        }) {}

  [[nodiscard]] bool AwaitWrites() const {
    const int64_t goal = acknowledged_ + 50;
    return WaitUntil([&] { return acknowledged_ >= goal; });
  }

  // Returns how many increments of `total` were acknowledged.
  int64_t Stop() {
    thread_ = {};
    return acknowledged_;
  }

 private:
  bool Write(const LocalNode& node) {
    sdk::Batch batch;
    const auto total = batch.Increment("total");
    batch.Increment(absl::StrCat("key:", acknowledged_ % 1000));
    const auto results = node.client().Run(std::move(batch));
    const absl::Status status = results.ok() ? (*results)[total].status() : results.status();
    EXPECT_TRUE(status.ok() || absl::IsFailedPrecondition(status)) << status;
    if (status.ok()) ++acknowledged_;
    return status.ok();
  }

  std::atomic<int64_t> acknowledged_ = 0;
  std::jthread thread_;
};

class TreeTest : public ::testing::Test {
 protected:
  const std::unique_ptr<LocalNode> primary_ = StartNode();
  const std::unique_ptr<LocalNode> replica_ = StartNode(primary_->ReplicaFlags());
  const std::unique_ptr<LocalNode> sibling_ = StartNode(primary_->ReplicaFlags());
  const std::unique_ptr<LocalNode> chained_ = StartNode(sibling_->ReplicaFlags());
};

TEST_F(TreeTest, PromoteThereAndBackUnderLoadLosesNothingAndCostsNoFullSync) {
  Load load(*primary_, *replica_);
  for (const auto& [heir, old] :
       {std::pair{replica_.get(), primary_.get()}, std::pair{primary_.get(), replica_.get()}}) {
    ASSERT_TRUE(load.AwaitWrites());
    EXPECT_THAT(Output(heir->address(), {"promote", "--wait", "60s"}),
                AllOf(HasSubstr(heir->address() + " is the primary\n"),
                      HasSubstr(old->address() + " follows it\n"),
                      HasSubstr(sibling_->address() + " follows it\n")));
    EXPECT_EQ(StatusOf(*heir).role, sdk::Role::kPrimary);
    EXPECT_EQ(StatusOf(*sibling_).upstream->address, heir->address());
    EXPECT_THAT(Info(*old), HasSubstr(absl::StrCat("master_port:", heir->port(), "\r")));
  }
  ASSERT_TRUE(load.AwaitWrites());
  const int64_t acknowledged = load.Stop();
  sdk::Position position;
  EXPECT_EQ(Must(primary_->client().Increment("total", 0, &position)), acknowledged);
  ASSERT_TRUE(WaitUntilApplied(*chained_, position.sequence));
  EXPECT_EQ(Must(chained_->client().Get("total")), absl::StrCat(acknowledged));
  EXPECT_THAT(Info(*primary_), HasSubstr("sync_full:2\r"));
  EXPECT_THAT(Info(*replica_), HasSubstr("sync_full:0\r"));
  EXPECT_THAT(Info(*sibling_), HasSubstr("sync_full:1\r"));
}

TEST_F(TreeTest, PromoteOfAReplicaWithAFullDiskGivesThePrimaryItsRoleBack) {
  const rlimit none{.rlim_cur = 0, .rlim_max = RLIM_INFINITY};
  ASSERT_EQ(prlimit(replica_->process().pid(), RLIMIT_FSIZE, &none, nullptr), 0);
  ExpectError(Lapse(replica_->address(), {"promote", "--wait", "60s"}), kFailed,
              "still the primary");
  EXPECT_TRUE(primary_->client().Set("k", "v").ok());
}

TEST_F(TreeTest, PromoteRefusesOrGivesUpAndChangesNothing) {
  ExpectError(Lapse(primary_->address(), {"promote"}), kFailed, "already a primary");
  ExpectError(Lapse(chained_->address(), {"promote"}), kFailed, "itself a replica");
  Must(sibling_->admin().PauseReplica());
  ExpectError(Lapse(sibling_->address(), {"promote"}), kFailed, "it is paused");

  Output(replica_->address(), {"replica", "delay", "1h"});
  Must(primary_->client().Set("k", "v"));
  ExpectError(Lapse(replica_->address(), {"promote", "--wait", "20ms"}), kFailed,
              "still the primary");
  EXPECT_FALSE(StatusOf(*primary_).writes_paused);

  const auto promote = Must(ChildProcess::Start(
      {kLapse, "--url", replica_->address(), "--timeout", "60s", "promote", "--wait", "10m"}));
  ASSERT_TRUE(WaitUntil([&] { return StatusOf(*primary_).writes_paused; }));
  EXPECT_THAT(Output(chained_->address(), {"status"}),
              ContainsRegex("writes paused\n.*" + chained_->address() + "[^\n]+streaming, via " +
                            sibling_->address() + "\n$"));
  ExpectError(Lapse(replica_->address(), {"promote"}), kFailed, "already paused");
  promote->Signal(SIGINT);
  EXPECT_EQ(Must(promote->Wait()), 128 + SIGINT);
  EXPECT_THAT(promote->standard_error(), HasSubstr("still the primary"));
  EXPECT_FALSE(StatusOf(*primary_).writes_paused);
  EXPECT_EQ(StatusOf(*primary_).position.epoch_number, 1);
  EXPECT_EQ(StatusOf(*replica_).role, sdk::Role::kReplica);
}

TEST_F(TreeTest, PromoteSaysWhatToRunForASiblingThatItLostOnTheWay) {
  Output(replica_->address(), {"replica", "delay", "1h"});
  Must(primary_->client().Set("k", "v"));
  const auto promote = Must(ChildProcess::Start(
      {kLapse, "--url", replica_->address(), "--timeout", "60s", "promote", "--wait", "10m"}));
  ASSERT_TRUE(WaitUntil([&] { return StatusOf(*primary_).writes_paused; }));
  Must(sibling_->Stop(SIGKILL));
  Output(replica_->address(), {"replica", "delay", "0"});
  EXPECT_EQ(Must(promote->Wait()), kNoAnswer);
  EXPECT_THAT(promote->standard_output(),
              HasSubstr(absl::StrCat("run `lapse --url ", sibling_->address(),
                                     " replicaof 127.0.0.1 ", replica_->port(), "`")));
  EXPECT_EQ(Must(replica_->client().Get("k")), "v");
  EXPECT_TRUE(Must(replica_->client().Set("k", "w")));
}

TEST_F(TreeTest, VerifyChecksEveryReplicaUnderLoadAndFailsForOneThatItCannot) {
  sdk::Batch batch;
  for (int i = 0; i < 5000; ++i) {
    batch.Set(absl::StrCat("key:", i), "0", {.expiry = absl::Hours(1)});
  }
  batch.Set("total", "0");
  Must(Must(primary_->client().Run(std::move(batch))).FirstError());
  ASSERT_TRUE(WaitUntilApplied(*chained_, 5001));
  Load load(*primary_, *primary_);
  ASSERT_TRUE(load.AwaitWrites());
  const auto equals = [](const LocalNode& node, const LocalNode& above) {
    return HasSubstr(node.address() + " equals " + above.address() + ": 5001 keys compared\n");
  };
  EXPECT_THAT(Output(chained_->address(), {"verify"}),
              AllOf(equals(*replica_, *primary_), equals(*sibling_, *primary_),
                    equals(*chained_, *sibling_)));

  Must(replica_->admin().PauseReplica());
  const ProcessResult result = Lapse(primary_->address(), {"verify"});
  ExpectError(result, kFailed, "1 node could not be checked");
  EXPECT_THAT(result.standard_output,
              AllOf(HasSubstr(replica_->address() + " could not be checked: the replica is paused"),
                    equals(*chained_, *sibling_)));
}

TEST(VerifyTest, NamesEachKeyThatDiffers) {
  const auto primary = StartNode();
  const auto replica = StartNode();
  for (const LocalNode* node : {primary.get(), replica.get()}) {
    const std::string port = absl::StrCat(node->port());
    const sdk::Client client = node->client().WithDatabase(3);
    Must(client.Set("same", "v"));
    Must(client.Command({"HSET", "hash", "field", port}));
    Must(client.Command({"SET", "timed", "v", "EXAT", "90000" + port + "0"}));
    Must(client.Set(node == primary.get() ? "\x1b[2J\n" : "stray", "v"));
  }
  ExpectError(Lapse(primary->address(), {"verify"}), kFailed, "no replica");
  // With the primary's history and as many records, the other's log passes for a copy.
  Must(replica->Stop());
  std::filesystem::copy(primary->dir() / "manifest.lapse", replica->dir(),
                        std::filesystem::copy_options::overwrite_existing);
  Must(replica->Launch(primary->ReplicaFlags()));
  Must(replica->WaitUntilReady());

  const ProcessResult result = Lapse(replica->address(), {"verify"});
  ExpectError(result, kFailed, "differences on 1 replica");
  for (const char* line : {": 4 keys compared\n", R"(db 3 "hash" has another value)",
                           R"(db 3 "timed" has another deadline)", R"(db 3 "stray" is extra)",
                           R"(db 3 "\x1b[2J\n" is missing)"}) {
    EXPECT_THAT(result.standard_output, HasSubstr(line));
  }
  EXPECT_THAT(result.standard_output, Not(HasSubstr("same")));
}

TEST(BoundOptionsTest, ATokenOrALimitKeepsAReadFromAnOldValue) {
  const auto primary = StartNode();
  const auto replica = StartNode(primary->ReplicaFlags());
  Must(replica->admin().PauseReplica());
  const std::string output = Output(primary->address(), {"--token", "set", "k", "v"});
  const std::string token = sdk::FormatToken(StatusOf(*primary).position);
  EXPECT_EQ(output, "OK\n" + token + "\n");
  const std::string& url = replica->address();
  ExpectError(Lapse(url, {"--after", token, "--max-wait", "0", "get", "k"}), kFailed, "BEHIND");
  ExpectError(Lapse(url, {"--max-staleness", "0", "--max-wait", "0", "get", "k"}), kFailed,
              "STALE");
  ExpectError(Lapse(url, {"--after", "1-2-3", "get", "k"}), kBadUsage, "is not a token");
  Must(replica->admin().ResumeReplica());
  EXPECT_EQ(Output(url, {"--after", token, "--max-wait", "50s", "get", "k"}), "\"v\"\n");
}

}  // namespace
}  // namespace lapse::lab
