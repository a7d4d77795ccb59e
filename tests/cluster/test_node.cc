#include "tests/cluster/test_node.h"

#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <functional>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/random.h"
#include "common/text.h"
#include "tests/support/run_process.h"

namespace lapse::cluster {
namespace {

constexpr int kDatabases = 16;

// How to read a whole value.
struct Reader {
  Words request;            // The key goes after the command's name.
  size_t unordered_by = 0;  // If the items come in any order, how many stay together.
};
// By the reply to TYPE.
const std::map<std::string, Reader> kReaders = {{"+string", {{"GET"}}},
                                                {"+none", {{"GET"}}},
                                                {"+hash", {{"HGETALL"}, 2}},
                                                {"+set", {{"SMEMBERS"}, 1}},
                                                {"+list", {{"LRANGE", "0", "-1"}}},
                                                {"+zset", {{"ZRANGE", "0", "-1", "WITHSCORES"}}}};

void Await(absl::FunctionRef<bool()> condition, const std::string& what) {
  if (!lab::WaitUntil(condition)) throw std::runtime_error("waited in vain until " + what);
}

}  // namespace

TestNode::TestNode(NotStarted /*tag*/) : node_(Must(lab::LocalNode::Prepare("lapsed"))) {}

TestNode::TestNode(const Words& flags) : TestNode(NotStarted{}) { Start(flags); }

TestNode::~TestNode() {
  if (should_run_) {
    EXPECT_EQ(node_->Stop().value_or(-1), 0) << "The node did not exit cleanly.";
  }
  if (launched_ && (testing::Test::HasFailure() || std::uncaught_exceptions() > 0)) {
    std::cerr << "The node on port " << node_->port() << " printed:\n" << Output();
  }
}

void TestNode::Spawn(const Words& flags) {
  flags_ = flags;
  resp_.reset();
  // So that threads meet on a machine of one core, and are few on a large one.
  Words all = {"--io-threads", "2"};
  all.insert(all.end(), flags.begin(), flags.end());
  Must(node_->Launch(all));
  launched_ = should_run_ = true;
}

void TestNode::Start(const Words& flags) {
  Spawn(flags);
  Must(node_->WaitUntilReady());
}

void TestNode::Launch(const Words& flags) {
  Spawn(flags);
  const auto exited = [&] { return node_->process().exit_code().has_value(); };
  AWAIT(node_->admin().Status().ok() || exited());
  ASSERT_FALSE(exited()) << Output();
}

std::string TestNode::FailToStart(const Words& flags) {
  Spawn(flags);
  EXPECT_EQ(AwaitExit(), 1) << testing::PrintToString(flags);
  return node_->process().standard_error();
}

int TestNode::Stop(int signal) {
  should_run_ = false;
  return Must(node_->Stop(signal));
}

int TestNode::AwaitExit() {
  should_run_ = false;
  return Must(node_->process().Wait());
}

void TestNode::Restart(int signal) {
  EXPECT_EQ(Stop(signal), signal == SIGKILL ? 128 + SIGKILL : 0);
  Start(flags_);
}

void TestNode::Freeze() {
  node_->process().Signal(SIGSTOP);
  siginfo_t change{};
  TEMP_FAILURE_RETRY(waitid(P_PID, node_->process().pid(), &change, WSTOPPED | WEXITED | WNOWAIT));
}

void TestNode::Thaw() { node_->process().Signal(SIGCONT); }

RespClient& TestNode::resp() {
  if (!resp_) resp_.emplace(node_->port());
  return *resp_;
}

void TestNode::Do(std::string_view line) {
  const std::string reply = Ask(line);
  if (reply.starts_with('-') || reply == "closed") {
    throw std::runtime_error(Quoted(line) + " gave " + reply);
  }
}

void TestNode::Fill(int keys, size_t value_bytes, std::string_view options) {
  Words request = Split("SET key value " + std::string(options));
  for (int i = 0; i < keys; ++i) {
    request[1] = absl::StrCat("key:", i);
    request[2] = Noise(value_bytes, i);
    resp().Send(Encode(request));
  }
  for (int i = 0; i < keys; ++i) {
    const std::string reply = resp().Read().text;
    if (reply != "+OK") throw std::runtime_error("SET gave " + reply);
  }
}

std::string TestNode::Info(const std::string& field) {
  const std::string text = Ask("INFO");
  const size_t line = text.find("\n" + field + ":");
  if (line == std::string::npos) return "";
  const size_t start = line + field.size() + 2;
  return text.substr(start, text.find('\r', start) - start);
}

Contents TestNode::ReadContents() const {
  Contents contents;
  RespClient client(node_->port());
  for (int database = 0; database < kDatabases; ++database) {
    client.Ask(absl::StrCat("SELECT ", database));
    client.Send("KEYS *\r\n");
    const Reply keys = client.Read();
    if (!keys.text.starts_with('[')) throw std::runtime_error("KEYS gave " + keys.text);
    std::string requests;
    for (const Reply& key : keys.items) requests += Encode({"TYPE", key.text.substr(1)});
    client.Send(std::exchange(requests, ""));
    std::map<std::string, size_t> unordered_by;
    for (const Reply& key : keys.items) {
      const Reader& reader = kReaders.at(client.Read().text);
      unordered_by[key.text] = reader.unordered_by;
      Words read = reader.request;
      read.insert(read.begin() + 1, key.text.substr(1));
      requests += Encode(read) + Encode({"PEXPIRETIME", read[1]});
    }
    client.Send(requests);
    for (const Reply& key : keys.items) {
      const std::string value = SortedText(client.Read(), unordered_by[key.text]);
      contents[absl::StrCat("db", database, " ", key.text)] =
          absl::StrCat(Quoted(value, 24), " hash:", std::hash<std::string>()(value), " deadline",
                       client.Read().text);
    }
    // It also counts the keys that KEYS hides.
    contents[absl::StrCat("db", database, " size")] = client.Ask("DBSIZE");
  }
  return contents;
}

int64_t TestNode::MemoryBytes(const std::string& field) const {
  const std::string status = ReadFile(absl::StrCat("/proc/", node_->process().pid(), "/status"));
  return std::stoll(status.substr(status.find(field + ":") + field.size() + 1)) * 1024;
}

std::string TestNode::Output() const {
  return node_->process().standard_output() + node_->process().standard_error();
}

std::string TestNode::DumpLog() const {
  const lab::ProcessResult dump = Must(lab::RunProcess({"lapsed", "--dump-log", node_->dir()}));
  EXPECT_EQ(dump.exit_code, 0) << dump.standard_error;
  return dump.standard_output;
}

std::filesystem::path TestNode::File(std::string_view prefix) const {
  std::vector<std::filesystem::path> found;
  for (const auto& entry : std::filesystem::directory_iterator(node_->dir())) {
    if (entry.path().filename().string().starts_with(prefix)) found.push_back(entry.path());
  }
  if (found.size() == 1) return found.front();
  throw std::runtime_error(absl::StrCat(found.size(), " files begin with ", ToAbsl(prefix)));
}

void CatchUp(const TestNode& replica, const TestNode& primary) {
  const sdk::Position goal = primary.Status().position;
  Await(
      [&] {
        const sdk::NodeStatus status = replica.Status();
        return !status.loading && status.upstream->state == sdk::LinkState::kStreaming &&
               status.position.epoch_id == goal.epoch_id &&
               status.position.sequence >= goal.sequence;
      },
      "the replica caught up");
}

testing::AssertionResult SameContents(const Contents& expected, const Contents& actual) {
  const auto [left, right] = std::ranges::mismatch(expected, actual);
  if (left == expected.end() && right == actual.end()) return testing::AssertionSuccess();
  const auto show = [](const Contents& contents, Contents::const_iterator at) {
    return at == contents.end() ? "nothing" : Quoted(at->first) + " = " + at->second;
  };
  return testing::AssertionFailure()
         << "expected " << show(expected, left) << ", found " << show(actual, right);
}

testing::AssertionResult Converges(const TestNode& replica, const TestNode& primary) {
  const Contents expected = primary.ReadContents();
  CatchUp(replica, primary);
  return SameContents(expected, replica.ReadContents());
}

testing::AssertionResult GrewLessThan(const TestNode& node, int64_t before_bytes,
                                      int64_t limit_bytes) {
#ifdef LAPSE_SANITIZED
  limit_bytes = INT64_MAX;
#endif
  const int64_t growth = node.MemoryBytes() - before_bytes;
  return testing::AssertionResult(growth < limit_bytes) << "it grew by " << growth << " bytes";
}

void OutliveTtl(int64_t ttl_ms) {
  const absl::Time due = absl::Now() + absl::Milliseconds(ttl_ms + 2);
  Await([&] { return absl::Now() > due; }, "a deadline passed");
}

std::string Noise(size_t size, uint64_t seed) {
  Random random(seed);
  std::string bytes(size, '\0');
  for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
    const uint64_t bits = random.Next();
    std::memcpy(&bytes[at], &bits, std::min(sizeof bits, size - at));
  }
  return bytes;
}

std::string ReadFile(const std::filesystem::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

void WriteFile(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

}  // namespace lapse::cluster
