// What an operator does after a mishap: restoring, repairing, and finding a wrong address.

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <memory>
#include <string>
#include <vector>

#include "tests/cluster/test_node.h"
#include "tests/support/run_process.h"

namespace lapse::cluster {
namespace {

using testing::AllOf;
using testing::HasSubstr;

TEST(RecoveryTest, BackupOfARunningNodeRestoresAndItsReplicaFollowsItBack) {
  TestNode primary;
  TestNode replica(primary->ReplicaFlags());
  primary.Fill(2'000, 1'000);
  primary.Do("SAVE");
  primary.Do("SET last 1");
  const Contents expected = primary.ReadContents();
  const lab::TempDir parent = Must(lab::TempDir::Create());
  const std::string target = parent.path() / "backup";
  const Words backup = {"lapsed", "--backup", primary->dir(), target};
  EXPECT_THAT(Must(lab::RunProcess(backup)).standard_output, HasSubstr("up to record 2001."));
  const lab::ProcessResult again = Must(lab::RunProcess(backup));
  EXPECT_EQ(again.exit_code, 1);
  EXPECT_THAT(again.standard_error, HasSubstr("already holds Lapse data"));

  primary.Do("FLUSHALL");
  CatchUp(replica, primary);
  ASSERT_EQ(primary.Stop(), 0);
  primary.Start({"--dir", target});
  EXPECT_TRUE(SameContents(expected, primary.ReadContents()));
  AWAIT(replica.Ask("GET last") == "$1");
  EXPECT_TRUE(Converges(replica, primary));
}

TEST(RecoveryTest, ReplicaTakesAFullSyncPastDamageInItsPrimarysLog) {
  TestNode primary;
  TestNode replica(primary->ReplicaFlags());
  ASSERT_EQ(replica.Stop(), 0);
  primary.Do("SET damaged 1");
  std::string log = ReadFile(primary.File("log-"));
  log.at(log.find("damaged")) ^= 1;
  WriteFile(primary.File("log-"), log);
  replica.Start(primary->ReplicaFlags());
  AWAIT(replica.Ask("GET damaged") == "$1");
  EXPECT_THAT(replica.Output(), HasSubstr("log may be damaged"));
}

TEST(RecoveryTest, PrimaryDropsAFullSyncThatHasStalled) {
  TestNode primary({"--repl-timeout", "1"});
  primary.Fill(400, 100'000);
  const TestNode other;
  TestNode replica(other->ReplicaFlags());
  Must(replica->admin().PauseReplica());
  replica.Do("REPLICAOF grpc://" + primary->address());
  AWAIT(primary.Output().find("full sync has stalled") != std::string::npos);
  Must(replica->admin().ResumeReplica());
  primary.Do("CONFIG SET repl-timeout 60");
  AWAIT(replica.Ask("DBSIZE") == ":400");
}

TEST(RecoveryTest, RepairRefusesARunningNodeAndLetsADamagedOneStart) {
  TestNode node;
  for (const char* line : {"SET first 1", "SET second 2", "SET third 3"}) node.Do(line);
  const Words repair = {"lapsed", "--repair-log", node->dir()};
  const lab::ProcessResult refused = Must(lab::RunProcess(repair));
  EXPECT_EQ(refused.exit_code, 1);
  EXPECT_THAT(refused.standard_error, HasSubstr("in use"));

  ASSERT_EQ(node.Stop(), 0);
  std::string log = ReadFile(node.File("log-"));
  log.at(log.find("second")) ^= 1;
  WriteFile(node.File("log-"), log);
  EXPECT_THAT(node.FailToStart(), HasSubstr("--repair-log"));
  const lab::ProcessResult repaired = Must(lab::RunProcess(repair));
  EXPECT_EQ(repaired.exit_code, 0);
  EXPECT_THAT(repaired.standard_output,
              AllOf(HasSubstr("Dropped records 2 to 3."), HasSubstr("\"third\"")));
  node.Start();
  EXPECT_EQ(node.Ask("KEYS *"), "[$first]");
}

class WrongPeerTest : public testing::Test {
 protected:
  void StartPeer(const Words& command) {
    peer_ = Must(lab::ChildProcess::Start(command));
    AWAIT(static_cast<bool>(Dial(ports_.port())));
  }

  // Follows `address`, and expects the same words in all three places.
  void ExpectDiagnosis(const std::string& address, const std::string& text) {
    SCOPED_TRACE(address);
    replica_.Do("REPLICAOF " + address);
    AWAIT(replica_.Info("master_link_error").find(text) != std::string::npos);
    EXPECT_THAT(replica_.Status().upstream->error, HasSubstr(text));
    AWAIT(replica_.Output().find(text) != std::string::npos);
    replica_.Do("REPLICAOF NO ONE");
  }

  void ExpectDiagnosisEitherWay(const std::string& text) {
    ExpectDiagnosis("127.0.0.1 " + port_, "127.0.0.1:" + port_ + " " + text);
    ExpectDiagnosis("grpc://localhost:" + port_, "localhost:" + port_ + " " + text);
  }

  const lab::PortReservation ports_ = Must(lab::PortReservation::Create());
  const std::string port_ = std::to_string(ports_.port());
  const lab::TempDir dir_ = Must(lab::TempDir::Create());
  std::unique_ptr<lab::ChildProcess> peer_;
  TestNode replica_;
};

TEST_F(WrongPeerTest, RedisIsNamedEvenIfItWantsAPassword) {
  StartPeer({"redis-server", "--bind", "127.0.0.1", "--port", port_, "--dir", dir_.path()});
  ExpectDiagnosisEitherWay("is a Redis server");
  ASSERT_EQ(RespClient(ports_.port()).Ask("CONFIG SET requirepass secret"), "+OK");
  // Lapse refuses INFO in the same words.
  ExpectDiagnosisEitherWay("wants a password, and gRPC gets no answer. If it is a Redis server");
}

TEST_F(WrongPeerTest, WebServerIsNamed) {
  StartPeer(
      {"python3", "-m", "http.server", "--bind", "127.0.0.1", "--directory", dir_.path(), port_});
  ExpectDiagnosisEitherWay("is an HTTP server");
}

TEST_F(WrongPeerTest, AnythingElseIsQuoted) {
  StartPeer({"memcached", "--listen=127.0.0.1", "--port=" + port_, "--user=nobody"});
  ExpectDiagnosisEitherWay("is not Lapse: it answers \"ERROR\"");
}

TEST_F(WrongPeerTest, OtherGrpcServerIsNamed) {
  grpc::CallbackGenericService implements_nothing;
  const std::unique_ptr<grpc::Server> server =
      grpc::ServerBuilder()
          .AddListeningPort("127.0.0.1:" + port_, grpc::InsecureServerCredentials())
          .RegisterCallbackGenericService(&implements_nothing)
          .BuildAndStart();
  ASSERT_NE(server, nullptr);
  ExpectDiagnosis("grpc://127.0.0.1:" + port_, "is a gRPC server, but not Lapse");
  ExpectDiagnosis("127.0.0.1 " + port_, "is a gRPC port, not a RESP port");
}

TEST_F(WrongPeerTest, LapseAtTheWrongPortGivesTheAddressThatWorks) {
  const std::string grpc_port = std::to_string(ports_.http_port());
  StartPeer({"lapsed", "--port", port_, "--grpc-port", grpc_port, "--dir", dir_.path()});
  const std::string right = "grpc://127.0.0.1:" + grpc_port;
  ExpectDiagnosis("127.0.0.1 " + port_, "grpc-port is not port + 1000: use replicaof " + right);
  ExpectDiagnosis("grpc://127.0.0.1:" + port_, "not its gRPC port: use replicaof " + right);
  replica_.Do("REPLICAOF " + right);
  AWAIT(replica_.Info("master_link_status") == "up");
}

}  // namespace
}  // namespace lapse::cluster
