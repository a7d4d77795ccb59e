// Sends the same requests to Lapse and to real servers, and compares the replies.
//
// The requests are in parity/, in a file for each family of commands. A new file or line needs no
// build. Its lines are:
//   A; B               Requests. Each paragraph starts on empty databases, and '' is an empty word.
//   A => REPLY         A request that Redis answers otherwise. Lapse and Valkey must give REPLY.
//   <name> = A | B     Alternatives, which join those of that name in any file. Random requests
//                      grow from <request>, and <noise> is up to 128 KiB of any bytes.
//   # Comment
// The word {3}a#,b stands for a1 b a2 b a3 b, and a{100} is a padded to 100 bytes.
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/random.h"
#include "common/text.h"
#include "tests/cluster/test_node.h"

namespace lapse::cluster {
namespace {

// Of a command whose reply has a list in any order, how many items stay together.
const std::map<std::string, size_t> kUnorderedReplies = {
    {"KEYS", 1},  {"SCAN", 1},        {"CONFIG", 2},     {"HGETALL", 2},  {"HKEYS", 1},
    {"HVALS", 1}, {"HSCAN", 2},       {"HRANDFIELD", 1}, {"SMEMBERS", 1}, {"SSCAN", 1},
    {"SPOP", 1},  {"SRANDMEMBER", 1}, {"SUNION", 1},     {"SINTER", 1},   {"SDIFF", 1},
    {"ZSCAN", 2}, {"ZRANDMEMBER", 1}};

std::string Padded(std::string word) {
  if (!word.ends_with('}')) return word;
  const size_t brace = word.rfind('{');
  const size_t size = std::stoul(word.substr(brace + 1));
  word.erase(brace);
  word.resize(size, '.');
  return word;
}

void AddWords(const std::string& word, Words& request) {
  if (!word.starts_with('{')) return request.push_back(Padded(word));
  const Words repeated = absl::StrSplit(word.substr(word.find('}') + 1), ',');
  for (int number = 1; number <= std::stoi(word.substr(1)); ++number) {
    for (const std::string& part : repeated) {
      request.push_back(Padded(absl::StrReplaceAll(part, {{"#", absl::StrCat(number)}})));
    }
  }
}

struct Case {
  std::string place;
  Words request;
  std::string valkey_reply;  // Empty if all servers agree.
};

class Script {
 public:
  Script() {
    const std::filesystem::directory_iterator files(LAPSE_SOURCE_DIR "/tests/cluster/parity");
    for (const auto& file : std::set(begin(files), end(files))) {
      const Words lines = absl::StrSplit("\n" + ReadFile(file), '\n');
      for (size_t number = 0; number < lines.size(); ++number) {
        AddLine(absl::StrCat(file.path().filename().string(), ":", number), lines[number]);
      }
    }
  }

  const std::vector<Case>& cases() const { return cases_; }

  void Expand(const std::string& word, Random& random, Words& request) const {
    if (word == "<noise>") {
      const size_t size = random.Below(size_t{2} << random.Below(17));
      request.push_back(Noise(size, random.Next()));
    } else if (word.starts_with('<')) {
      const std::vector<Words>& choices = rules_.at(word);
      for (const std::string& part : choices[random.Below(choices.size())]) {
        Expand(part, random, request);
      }
    } else {
      AddWords(word, request);
    }
  }

 private:
  using Halves = std::pair<std::string, std::string>;

  void AddLine(const std::string& place, const std::string& line) {
    if (line.empty()) {
      cases_.push_back({place, {"SELECT", "0"}});
      cases_.push_back({place, {"FLUSHALL"}});
    } else if (line.starts_with('<')) {
      const Halves rule = absl::StrSplit(line, " =");
      for (const absl::string_view choice : absl::StrSplit(rule.second, '|')) {
        rules_[rule.first].push_back(Split(ToStd(choice)));
      }
    } else if (!line.starts_with('#')) {
      for (const absl::string_view text : absl::StrSplit(line, "; ")) {
        const Halves sides = absl::StrSplit(text, " => ");
        cases_.push_back({place, {}, sides.second});
        for (const std::string& word : Split(sides.first)) AddWords(word, cases_.back().request);
      }
    }
  }

  std::vector<Case> cases_;
  std::map<std::string, std::vector<Words>> rules_;
};

std::string Normalized(const std::string& command, const Reply& reply) {
  const auto unordered = kUnorderedReplies.find(command);
  if (unordered == kUnorderedReplies.end()) return reply.text;
  if (!command.ends_with("SCAN") || reply.items.size() != 2) {
    return SortedText(reply, unordered->second);
  }
  return reply.items[0].text + " " + SortedText(reply.items[1], unordered->second);
}

// Each server reads the clock for itself, so only an absolute deadline must match exactly.
bool SameTime(const std::string& command, const std::string& ours, const std::string& theirs) {
  const bool is_ttl = command.ends_with("TTL");
  if (!(is_ttl || command.ends_with("EXPIRETIME")) || ours[0] != ':' || theirs[0] != ':') {
    return false;
  }
  const int64_t units_per_second = command[0] == 'P' ? 1000 : 1;
  const int64_t first = std::stoll(ours.substr(1));
  const int64_t second = std::stoll(theirs.substr(1));
  const bool absolute = !is_ttl && second / units_per_second >= 4'102'444'800;
  return first > 0 && second > 0 && !absolute &&
         std::abs(first - second) / units_per_second < absl::ToInt64Seconds(lab::kPatience);
}

struct Peer {
  const char* name;
  const char* program;
  bool optional = true;
};

void PrintTo(const Peer& peer, std::ostream* out) { *out << peer.name; }

class RedisParityTest : public testing::TestWithParam<Peer> {
 protected:
  void SetUp() override {
    if (GetParam().optional && !std::filesystem::exists(GetParam().program)) {
      GTEST_SKIP() << GetParam().program << " is not installed.";
    }
    process_ = Must(lab::ChildProcess::Start({GetParam().program, "--bind", "127.0.0.1", "--port",
                                              absl::StrCat(ports_.port()), "--dir", dir_.path()}));
    AWAIT(static_cast<bool>(Dial(ports_.port()))) << process_->standard_output();
    peer_ = std::make_unique<RespClient>(ports_.port());
  }

  testing::AssertionResult Agree(const Words& request) {
    const std::string command = absl::AsciiStrToUpper(request[0]);
    lapse_.resp().Send(Encode(request));
    peer_->Send(Encode(request));
    const std::string ours = Normalized(command, lapse_.resp().Read());
    const std::string theirs = Normalized(command, peer_->Read());
    if (ours == theirs || SameTime(command, ours, theirs)) return testing::AssertionSuccess();
    return testing::AssertionFailure()
           << Quoted(absl::StrJoin(request, " "), 200) << "\n  Lapse: " << Quoted(ours, 200)
           << "\n   peer: " << Quoted(theirs, 200);
  }

  const Script script_;
  TestNode lapse_;
  lab::PortReservation ports_ = Must(lab::PortReservation::Create());
  lab::TempDir dir_ = Must(lab::TempDir::Create());
  std::unique_ptr<lab::ChildProcess> process_;
  std::unique_ptr<RespClient> peer_;
};

INSTANTIATE_TEST_SUITE_P(
    Peers, RedisParityTest,
    testing::Values(Peer{.name = "Redis7", .program = "redis-server", .optional = false},
                    Peer{"Valkey9", LAPSE_SOURCE_DIR "/build/peers/valkey/bin/valkey-server"}),
    testing::PrintToStringParamName());

TEST_P(RedisParityTest, EdgeCasesGetTheSameReplies) {
  const bool is_valkey = peer_->Ask("INFO server").find("valkey_version") != std::string::npos;
  ASSERT_FALSE(script_.cases().empty());
  for (const auto& [place, request, valkey_reply] : script_.cases()) {
    if (valkey_reply.empty()) {
      EXPECT_TRUE(Agree(request)) << place;
      continue;
    }
    EXPECT_EQ(lapse_.Run(request), valkey_reply) << place;
    if (is_valkey) {
      EXPECT_EQ(peer_->Run(request), valkey_reply) << place;
    }
  }
}

TEST_P(RedisParityTest, ErrorsQuoteOddArgumentsInTheSameWay) {
  const std::string long_word(300, 'x');
  EXPECT_TRUE(Agree({"line\r\nbreak", "a\nb"}));
  EXPECT_TRUE(Agree({long_word, "a", long_word, "b"}));
  EXPECT_TRUE(Agree({"CONFIG", long_word}));
  EXPECT_TRUE(Agree({"EXPIRE", "k", "1", "a\r\nb"}));
  EXPECT_TRUE(Agree({"INCRBYFLOAT", "k", " 1"}));
  EXPECT_TRUE(Agree({"INCRBY", "k", std::string("1\0", 2)}));
}

TEST_P(RedisParityTest, RandomRequestsGetTheSameRepliesAndReachTheReplicaAndTheLog) {
  // --gtest_random_seed=N gives another run.
  Random random(GTEST_FLAG_GET(random_seed));
  const TestNode replica(lapse_->ReplicaFlags());
  for (int step = 1; step <= 50'000; ++step) {
    Words request;
    script_.Expand("<request>", random, request);
    ASSERT_TRUE(Agree(request)) << "at step " << step;
    if (step % 500 == 0) {
      ASSERT_TRUE(Converges(replica, lapse_)) << "at step " << step;
    }
  }
  const Contents contents = lapse_.ReadContents();
  lapse_.Restart(SIGKILL);
  EXPECT_TRUE(SameContents(contents, lapse_.ReadContents()));
}

}  // namespace
}  // namespace lapse::cluster
