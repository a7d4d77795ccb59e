// Other projects' clients, as they come.
#include <filesystem>
#include <string>

#include "absl/strings/str_cat.h"
#include "tests/cluster/relay.h"
#include "tests/cluster/test_node.h"
#include "tests/support/run_process.h"

namespace lapse::cluster {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

// Requires success, with nothing on standard error.
std::string OutputOf(const Words& command, const std::string& input = "") {
  const lab::ProcessResult result = Must(lab::RunProcess(command, input));
  EXPECT_EQ(result.exit_code, 0) << testing::PrintToString(command) << result.standard_output;
  EXPECT_EQ(result.standard_error, "") << testing::PrintToString(command);
  return result.standard_output;
}

Words RedisTool(const char* program, const TestNode& node, const char* arguments) {
  return Split(absl::StrCat(program, " -h 127.0.0.1 -p ", node->port(), " ", arguments));
}

TEST(RedisToolsTest, CliRunsCommandsScansAndLoadsInBulk) {
  TestNode node;
  const auto cli = [&](const char* arguments, const std::string& input = "") {
    return OutputOf(RedisTool("redis-cli", node, arguments), input);
  };
  EXPECT_EQ(cli("-n 3 -x set k", Noise(1000)), "OK\n");
  EXPECT_EQ(cli("-n 3 get k"), Noise(1000) + "\n");
  EXPECT_EQ(cli("--no-raw", "set a \"x y\"\nmget a b\nincr a\n"),
            "OK\n1) \"x y\"\n2) (nil)\n(error) ERR value is not an integer or out of range\n");

  std::string requests;
  for (int i = 0; i < 5000; ++i) requests += Encode({"SET", absl::StrCat("key:", i), "v"});
  EXPECT_THAT(cli("--pipe", requests), HasSubstr("errors: 0, replies: 5000"));
  EXPECT_EQ(cli("--scan --pattern key:4999"), "key:4999\n");
  EXPECT_THAT(cli("--bigkeys"), HasSubstr("5001 strings with 5003 bytes"));
  EXPECT_EQ(cli("shutdown"), "");
  EXPECT_EQ(node.AwaitExit(), 0);
}

TEST(RedisToolsTest, BenchmarkRunsWithNoWarningAndLosesNoWrite) {
  TestNode node;
  const TestNode replica(node->ReplicaFlags());
  for (const char* arguments : {"--csv -n 3200 -c 10 -t ping,set,get,incr,mset",
                                "--csv -n 3200 -c 10 -P 16 -r 1000 -d 300 -t set,get,mset"}) {
    EXPECT_THAT(OutputOf(RedisTool("redis-benchmark", node, arguments)),
                ContainsRegex(R"("SET","[1-9].*"GET","[1-9].*"MSET)"));
  }
  EXPECT_EQ(node.Ask("GET counter:__rand_int__"), "$3200");
  EXPECT_EQ(node.Number("total_error_replies"), 0);
  EXPECT_TRUE(Converges(replica, node));
}

// It is given no proto files, so all that it knows comes by reflection.
class GrpcurlTest : public testing::Test {
 protected:
  static constexpr const char* kProgram = LAPSE_SOURCE_DIR "/build/peers/grpcurl/bin/grpcurl";

  void SetUp() override {
    if (!std::filesystem::exists(kProgram)) GTEST_SKIP() << kProgram << " is not installed.";
  }

  static Words Call(const TestNode& node, const std::string& method, const std::string& json) {
    return {kProgram, "-plaintext", "-d", json, node->address(), method};
  }

  TestNode node_;
};

TEST_F(GrpcurlTest, ListsAndDescribesEveryService) {
  const std::string list = OutputOf({kProgram, "-plaintext", node_->address(), "list"});
  const std::string description = OutputOf({kProgram, "-plaintext", node_->address(), "describe"});
  for (const std::string service : {"grpc.health.v1.Health", "lapse.v1.AdminService",
                                    "lapse.v1.CacheService", "lapse.v1.ReplicationService"}) {
    EXPECT_THAT(list, HasSubstr(service + "\n"));
    EXPECT_THAT(description, HasSubstr(service + " is a service"));
  }
}

TEST_F(GrpcurlTest, MakesCallsAndStreams) {
  const auto call = [&](const std::string& method, const std::string& json) {
    return OutputOf(Call(node_, "lapse.v1." + method, json));
  };
  EXPECT_THAT(call("CacheService/Set", R"({"key": "aw==", "value": "dg==", "ttl": "100000s"})"),
              AllOf(HasSubstr(R"("applied": true)"), HasSubstr("ROLE_PRIMARY")));
  EXPECT_EQ(node_.Ask("PERSIST k"), ":1");
  EXPECT_THAT(call("CacheService/Pipeline", R"({"operations": [{"get": {"key": "aw=="}}]}
                                               {"operations": [{"delete": {"key": "aw=="}}]})"),
              ContainsRegex(R"("value": "dg==".*"deleted": true)"));
  EXPECT_THAT(call("AdminService/Status", "{}"), HasSubstr(R"("sequence": "3")"));
}

TEST_F(GrpcurlTest, HealthFollowsAReplicaFromLoadingToServing) {
  TestNode replica(TestNode::NotStarted{});
  node_.Fill(100, 100'000);
  Relay relay(node_->grpc_port());
  relay.Allow(kMiB);
  replica.Launch(relay.ReplicaFlags());
  AWAIT(replica.Info("master_sync_in_progress") == "1");
  const auto check = [&](const std::string& service) {
    return Call(replica, "grpc.health.v1.Health/Check", R"({"service": ")" + service + R"("})");
  };
  EXPECT_THAT(OutputOf(check("")), HasSubstr("NOT_SERVING"));
  EXPECT_THAT(OutputOf(check("lapse.v1.AdminService")), HasSubstr(R"("SERVING")"));
  EXPECT_THAT(Must(lab::RunProcess(check("nosuch"))).standard_error, HasSubstr("NotFound"));

  const auto watch =
      Must(lab::ChildProcess::Start(Call(replica, "grpc.health.v1.Health/Watch", "{}")));
  AWAIT(watch->standard_output().find("NOT_SERVING") != std::string::npos);
  relay.Mend();
  AWAIT(watch->standard_output().find(R"("SERVING")") != std::string::npos);
  EXPECT_THAT(OutputOf(check("lapse.v1.CacheService")), HasSubstr(R"("SERVING")"));
  EXPECT_THAT(OutputOf(check("lapse.v1.ReplicationService")), HasSubstr(R"("SERVING")"));
  EXPECT_EQ(replica.Stop(), 0) << "An open Watch must not hold up the exit.";
}

}  // namespace
}  // namespace lapse::cluster
