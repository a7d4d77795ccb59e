#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "client/lab/local_node.h"
#include "tests/cluster/resp_client.h"
#include "tests/support/must.h"

// Ends the test unless `condition` comes to hold.
#define AWAIT(condition) ASSERT_TRUE(::lapse::lab::WaitUntil([&] { return (condition); }))

namespace lapse::cluster {

inline constexpr size_t kMiB = size_t{1} << 20;

// For each database and key, a digest of the value and the deadline.
using Contents = std::map<std::string, std::string>;

// A lapsed for one test. If it still runs at the end, it must exit cleanly on SIGTERM, which is
// when a sanitized build looks for leaks. A test that fails shows what the node printed.
class TestNode {
 public:
  struct NotStarted {};

  // Launches the node, and waits until it is ready.
  explicit TestNode(const Words& flags = {});
  explicit TestNode(NotStarted /*tag*/);
  TestNode(const TestNode&) = delete;
  TestNode& operator=(const TestNode&) = delete;
  ~TestNode();

  // The node's ports, directory and SDK clients.
  const lab::LocalNode* operator->() const { return node_.get(); }

  // Start waits until the node is ready, and Launch only until it listens.
  void Start(const Words& flags = {});
  void Launch(const Words& flags = {});
  // Expects the node to refuse to start, and returns its message.
  std::string FailToStart(const Words& flags = {});
  // Each returns the exit code.
  int Stop(int signal = SIGTERM);
  int AwaitExit();
  // Stops the node, and starts it with the flags that it had.
  void Restart(int signal = SIGTERM);
  // Once Freeze returns, the process does nothing until Thaw.
  void Freeze();
  void Thaw();

  // A connection that is opened on first use after each start.
  RespClient& resp();
  std::string Ask(std::string_view line) { return resp().Ask(line); }
  std::string Run(const Words& words) { return resp().Run(words); }
  // Runs a command that only sets the scene, and ends the test if it fails.
  void Do(std::string_view line);
  // Sets `key:0` and onwards. `options` are those of SET.
  void Fill(int keys, size_t value_bytes = 32, std::string_view options = "");

  // A field of INFO. Info gives "" for a missing one.
  std::string Info(const std::string& field);
  int64_t Number(const std::string& field) { return std::stoll(Info(field)); }
  sdk::NodeStatus Status() const { return Must(node_->admin().Status()); }
  Contents ReadContents() const;
  // A field of the process's status in /proc. The default is the peak of resident memory.
  int64_t MemoryBytes(const std::string& field = "VmHWM") const;

  std::string Output() const;
  std::string DumpLog() const;
  // Requires: the directory holds exactly one whose name has this prefix.
  std::filesystem::path File(std::string_view prefix) const;

 private:
  void Spawn(const Words& flags);

  std::unique_ptr<lab::LocalNode> node_;
  Words flags_;
  std::optional<RespClient> resp_;
  bool launched_ = false;
  bool should_run_ = false;
};

// Waits until the replica has applied all that the primary holds now.
void CatchUp(const TestNode& replica, const TestNode& primary);

testing::AssertionResult SameContents(const Contents& expected, const Contents& actual);
// Catches up, then compares the contents.
testing::AssertionResult Converges(const TestNode& replica, const TestNode& primary);

// Whether the peak of resident memory has grown by less than `limit_bytes` from `before_bytes`.
// Always true under AddressSanitizer, which holds on to freed memory.
testing::AssertionResult GrewLessThan(const TestNode& node, int64_t before_bytes,
                                      int64_t limit_bytes);

// Waits until a key that is given `ttl_ms` or less before the call is due.
void OutliveTtl(int64_t ttl_ms);

// Bytes of every value, in an order that `seed` decides.
std::string Noise(size_t size, uint64_t seed = 1);

std::string ReadFile(const std::filesystem::path& path);
void WriteFile(const std::filesystem::path& path, std::string_view bytes);

}  // namespace lapse::cluster
