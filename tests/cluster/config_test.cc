// Real nodes that start from a config file, and CONFIG on them.
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tests/cluster/test_node.h"

namespace lapse::cluster {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

// TestNode gives flags alone, and the file must come before them.
class ConfigTest : public testing::Test {
 protected:
  const fs::path& dir() const { return dir_.path(); }
  fs::path file() const { return dir() / "lapse.conf"; }
  lab::ChildProcess& process() { return *process_; }

  void Launch(Words command, const Words& flags, const std::string& input = "") {
    command.insert(command.end(), {"--port", absl::StrCat(ports_.port()), "--dir", dir()});
    command.insert(command.end(), flags.begin(), flags.end());
    process_ = Must(lab::ChildProcess::Start(std::move(command), input));
  }
  void AwaitReady() {
    const auto ready = [&] { return Dial(ports_.port()) && Ask("PING") == "+PONG"; };
    if (!lab::WaitUntil([&] { return process_->exit_code() || ready(); }) || !ready()) {
      throw std::runtime_error("it did not start: " + process_->standard_error());
    }
  }
  void Start(const fs::path& config, const Words& flags = {}) {
    Launch({"lapsed", config}, flags);
    AwaitReady();
  }
  void Stop() {
    process_->Signal(SIGTERM);
    EXPECT_EQ(Must(process_->Wait()), 0);
  }
  void TearDown() override {
    if (process_ != nullptr) Stop();
  }

  RespClient Connect() const { return RespClient(ports_.port()); }
  std::string Ask(std::string_view line) const { return Connect().Ask(line); }

 private:
  const lab::PortReservation ports_ = Must(lab::PortReservation::Create());
  const lab::TempDir dir_ = Must(lab::TempDir::Create());
  std::unique_ptr<lab::ChildProcess> process_;
};

TEST_F(ConfigTest, DebiansStockFileKeepsItsDataAndSurvivesARewrite) {
  constexpr const char* kStock = "/etc/redis/redis.conf";
  if (access(kStock, R_OK) != 0) {
    GTEST_SKIP() << "Only root and the group redis can read " << kStock;
  }
  const std::string stock = ReadFile(kStock);
  WriteFile(file(), stock);
  WriteFile(dir() / "dump.rdb", "REDIS0010");
  Start(file(), {"--logfile", "messages"});
  EXPECT_EQ(Ask("SET k v"), "+OK");
  EXPECT_THAT(process().standard_error(), AllOf(HasSubstr("foreground"), HasSubstr("/messages")));
  EXPECT_THAT(ReadFile(dir() / "messages"),
              AllOf(ContainsRegex("warning Ignoring[^\n]*daemonize[^\n]*pidfile[^\n]*tcp-backlog"),
                    Not(ContainsRegex("Ignoring.*Ignoring")), Not(HasSubstr("Nothing is kept")),
                    HasSubstr("dump.rdb\" is not loaded")));

  EXPECT_EQ(Ask("CONFIG SET maxmemory 100MB"), "+OK");
  EXPECT_EQ(Ask("CONFIG REWRITE"), "+OK");
  EXPECT_EQ(std::ranges::count(ReadFile(file()), '\n'), std::ranges::count(stock, '\n') + 2);
  Stop();
  Start(file(), {"--logfile", ""});
  EXPECT_EQ(Ask("CONFIG GET maxmemory"), "[$maxmemory, $104857600]");
  EXPECT_EQ(Ask("GET k"), "$v");
  EXPECT_EQ(ReadFile(dir() / "dump.rdb"), "REDIS0010");
}

TEST_F(ConfigTest, EveryOptionOfARealRedisAndWhatItsRewriteAddsStartANode) {
  WriteFile(file(), "bind 127.0.0.1\n");
  Launch({"redis-server", file()}, {});
  AwaitReady();
  ASSERT_EQ(Ask("CONFIG REWRITE"), "+OK");
  std::string text = ReadFile(file());
  RespClient redis = Connect();
  redis.Send("CONFIG GET *\r\n");
  const Reply pairs = redis.Read();
  ASSERT_GT(pairs.items.size(), 300);
  for (size_t i = 0; i < pairs.items.size(); i += 2) {
    text += pairs.items[i].text.substr(1) + " '" + pairs.items[i + 1].text.substr(1) + "'\n";
  }
  Stop();
  WriteFile(file(), text);
  Start(file());
  EXPECT_THAT(Ask("INFO server"), HasSubstr("lapse_version"));
  for (size_t i = 0; i < pairs.items.size(); i += 2) {
    const std::string name = pairs.items[i].text.substr(1);
    EXPECT_THAT(Ask("CONFIG GET " + name), StartsWith("[$" + name + ", "));
  }
}

TEST_F(ConfigTest, SampleFileStartsANodeWithNoWarning) {
  Start(LAPSE_SOURCE_DIR "/deploy/lapse.conf", {"--maxclients", "100"});
  EXPECT_EQ(Ask("CONFIG GET maxmemory"), "[$maxmemory, $268435456]");
  EXPECT_THAT(process().standard_output(), Not(HasSubstr(" warning ")));
}

TEST_F(ConfigTest, SaveRuleKeepsTheDataThroughAKillDespiteAppendonlyNo) {
  WriteFile(file(), "save 3600 1\nappendonly no\n");
  Start(file());
  EXPECT_EQ(Ask("SET k v"), "+OK");
  process().Signal(SIGKILL);
  Must(process().Wait());
  Start(file());
  EXPECT_EQ(Ask("GET k"), "$v");
  EXPECT_EQ(Ask("CONFIG GET save appendonly"), "[$save, $3600 1, $appendonly, $yes]");
}

TEST_F(ConfigTest, IncludedAndRewrittenOptionsAreInForceAfterARestart) {
  WriteFile(dir() / "more.conf", "hz 30\nmaxmemory-policy allkeys-lru\n");
  WriteFile(file(), "# Mine.\ninclude " + (dir() / "more.conf").string() + "\n");
  Start(file());
  EXPECT_EQ(Ask("CONFIG SET hz 20"), "+OK");
  EXPECT_EQ(Ask("CONFIG REWRITE"), "+OK");
  Stop();
  Start(file());
  EXPECT_EQ(Ask("CONFIG GET hz maxmemory-policy"), "[$hz, $20, $maxmemory-policy, $allkeys-lru]");
  EXPECT_THAT(ReadFile(file()), StartsWith("# Mine.\ninclude "));
}

TEST_F(ConfigTest, RewriteThatIsCutShortLeavesTheFileAsItWas) {
  const std::string text = "appendonly no\nloglevel nothing\n" + std::string(5000, '#');
  WriteFile(file(), text);
  Start(file());
  const rlimit limit{.rlim_cur = 1000, .rlim_max = RLIM_INFINITY};
  ASSERT_EQ(prlimit(process().pid(), RLIMIT_FSIZE, &limit, nullptr), 0);
  EXPECT_THAT(Ask("CONFIG REWRITE"),
              AllOf(StartsWith("-ERR Rewriting config file: "), HasSubstr("File too large")));
  EXPECT_EQ(ReadFile(file()), text);
  EXPECT_EQ(std::distance(fs::directory_iterator(dir()), {}), 1);
}

TEST_F(ConfigTest, OptionsFromStandardInputLeaveNoFileToRewrite) {
  Launch({"lapsed", "-"}, {}, "hz 20\n");
  AwaitReady();
  EXPECT_EQ(Ask("CONFIG GET hz"), "[$hz, $20]");
  EXPECT_EQ(Ask("CONFIG REWRITE"), "-ERR The server is running without a config file");
}

TEST(ConfigSetTest, BadValueOrRedisOptionChangesNothing) {
  TestNode node({"--maxmemory", "100mb"});
  const std::pair<const char*, const char*> cases[] = {
      {"maxmemory 17179869185gb", "'maxmemory') - argument must be a memory value"},
      {"maxmemory 9223372036854775808", "must be a memory value"},
      {"maxmemory -1", "must be a memory value"},
      {"maxmemory 1gb maxclients 4294967297", "must be between 1 and 2147483647"},
      {"maxmemory 1gb maxmemory-samples 65", "must be between 1 and 64"},
      {"maxmemory 1gb maxmemory-policy lru", "must be one of the following"},
      {"maxmemory 1gb save 900", "Invalid save parameters"},
      {"maxmemory 1gb loadmodule x", "'loadmodule') - Lapse loads no modules"},
  };
  for (const auto& [pairs, cause] : cases) {
    EXPECT_THAT(node.Ask(absl::StrCat("CONFIG SET ", pairs)), HasSubstr(cause));
  }
  EXPECT_EQ(node.Ask("CONFIG GET maxmemory"), "[$maxmemory, $104857600]");
}

TEST(ConfigSetTest, LazyFreeOptionsAreAcceptedAndReported) {
  TestNode node({"--slave-lazy-flush", "no", "--lazyfree-lazy-expire", "no"});
  for (const char* name :
       {"lazyfree-lazy-eviction", "lazyfree-lazy-expire", "lazyfree-lazy-server-del",
        "lazyfree-lazy-user-del", "lazyfree-lazy-user-flush", "slave-lazy-flush"}) {
    for (const char* value : {"yes", "no"}) {
      EXPECT_EQ(node.Run({"CONFIG", "SET", name, value}), "+OK");
      EXPECT_EQ(node.Run({"CONFIG", "GET", name}), absl::StrCat("[$", name, ", $", value, "]"));
    }
  }
}

}  // namespace
}  // namespace lapse::cluster
