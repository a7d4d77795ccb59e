#include <csignal>
#include <filesystem>
#include <fstream>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "client/lab/local_node.h"
#include "client/lab/os/child_process.h"
#include "client/lab/os/port_reservation.h"
#include "client/lab/os/temp_dir.h"
#include "tests/client/support.h"
#include "tests/support/run_process.h"

namespace lapse::lab {
namespace {

using ::testing::HasSubstr;

TEST(ChildProcessTest, TakesInputAndReportsBothOutputsAndTheExitCode) {
  const ProcessResult result = Must(RunProcess({"sh", "-c", "cat; echo oops >&2; exit 7"}, "in"));
  EXPECT_EQ(result.exit_code, 7);
  EXPECT_EQ(result.standard_output, "in");
  EXPECT_EQ(result.standard_error, "oops\n");
}

TEST(ChildProcessTest, AMissingProgramIsNamed) {
  for (const char* program : {"no-such-program", "./no-such-program"}) {
    EXPECT_TRUE(Fails(RunProcess({program}), absl::StatusCode::kNotFound, program));
  }
}

TEST(ChildProcessTest, OutlivesAWaitAndTheThreadThatStartedIt) {
  std::unique_ptr<ChildProcess> child;
  std::thread([&] { child = Must(ChildProcess::Start({"sleep", "600"})); }).join();
  EXPECT_TRUE(Fails(child->Wait(absl::Milliseconds(20)), absl::StatusCode::kDeadlineExceeded,
                    "still runs"));
  child->Signal(SIGTERM);
  EXPECT_EQ(Must(child->Wait()), 128 + SIGTERM);
}

TEST(ChildProcessTest, EndsWhenItIsDestroyed) {
  const pid_t pid = Must(ChildProcess::Start({"sleep", "600"}))->pid();
  EXPECT_FALSE(IsRunning(pid));
}

TEST(TempDirTest, IsRemovedWithItsContents) {
  std::filesystem::path path;
  {
    const TempDir dir = Must(TempDir::Create());
    path = dir.path();
    std::ofstream(path / "file") << "contents";
    ASSERT_TRUE(std::filesystem::exists(path / "file"));
  }
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST(PortReservationTest, LiveReservationsShareNoPort) {
  constexpr int kNodes = 10;
  std::vector<PortReservation> reservations;
  std::set<int> ports;
  for (int i = 0; i < 25; ++i) {
    const auto& added = reservations.emplace_back(Must(PortReservation::Create(kNodes)));
    for (const int first : {added.port(), added.grpc_port(), added.http_port()}) {
      for (int port = first; port < first + kNodes; ++port) EXPECT_TRUE(ports.insert(port).second);
    }
  }
}

TEST(LocalNodeTest, KeepsItsPortsAndDataAcrossARestart) {
  const auto node = StartNode();
  ASSERT_TRUE(Must(node->client().Set("k", "v")));
  const pid_t first = node->process().pid();
  ASSERT_EQ(node->Restart(), absl::OkStatus());
  EXPECT_NE(node->process().pid(), first);
  EXPECT_EQ(Must(node->client().Get("k")), "v");
}

TEST(LocalNodeTest, ReportsWhatANodeSaidWhenItFailedToStart) {
  EXPECT_THAT(LocalNode::Start(kLapsed, {"--no-such-option", "1"}).status().ToString(),
              HasSubstr("no-such-option"));
}

TEST(LocalNodeTest, LeavesNoProcessOrDirectory) {
  auto node = StartNode();
  const pid_t pid = node->process().pid();
  const std::filesystem::path dir = node->dir();
  node.reset();
  EXPECT_FALSE(IsRunning(pid));
  EXPECT_FALSE(std::filesystem::exists(dir));
}

}  // namespace
}  // namespace lapse::lab
