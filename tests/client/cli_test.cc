// Runs the programs that a user runs: lapse, its labs, and deploy/up.
#include <algorithm>
#include <cmath>
#include <csignal>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/cli/terminal/chart.h"
#include "client/lab/os/child_process.h"
#include "client/lab/os/port_reservation.h"
#include "client/lab/stale_read.h"
#include "common/text.h"
#include "tests/client/run_lapse.h"
#include "tests/client/support.h"
#include "tests/client/throwaway_nodes.h"
#include "tests/support/run_process.h"

namespace lapse::lab {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

TEST(CommandTest, PrintsEachKindOfReply) {
  const auto node = StartNode();
  const std::vector<std::pair<Words, std::string>> exchanges = {
      {{"set", "k", "two words", "ex", "1000"}, "OK\n"},
      {{"GET", "k"}, "\"two words\"\n"},
      {{"echo", R"(it's "\')"},
       R"("it's \"\\'")"
       "\n"},
      {{"--raw", "get", "k"}, "two words\n"},
      {{"-n", "1", "get", "k"}, "(nil)\n"},
      {{"incrby", "n", "-5"}, "(integer) -5\n"},
      {{"mget", "n", "missing"}, "1) \"-5\"\n2) (nil)\n"},
      {{"--raw", "mget", "n", "missing", "n"}, "-5\n\n-5\n"},
      {{"keys", "none*"}, "(empty array)\n"},
      {{"scan", "0", "match", "k", "count", "1000000"}, "1) \"0\"\n2) 1) \"k\"\n"}};
  for (const auto& [words, output] : exchanges) EXPECT_EQ(Output(node->address(), words), output);
  EXPECT_THAT(Output(node->address(), {"info"}), HasSubstr("\nrole:master\n"));
}

TEST(TextTest, OnlyWhatNeedsItIsEscaped) {
  const std::string text = "donn\u00e9es 'a' \"b\" \\";
  EXPECT_EQ(Quoted(text), R"("donn\xc3\xa9es 'a' \"b\" \\")");
  EXPECT_EQ(Printable(text), R"(donn\xc3\xa9es 'a' "b" \)");
}

TEST(TextTest, NotANumberHasOneSpelling) {
  EXPECT_EQ(FormatDouble(NAN), "nan");
  EXPECT_EQ(FormatDouble(-NAN), "nan");
}

TEST(CommandTest, WordsAfterTheCommandAreNeverTakenForOptions) {
  const auto node = StartNode();
  for (const std::string word : {"--help", "--raw", "-n", "--", "++", "status", "[a,b]", ""}) {
    EXPECT_EQ(Output(node->address(), {"echo", word}), "\"" + word + "\"\n");
  }
}

TEST(CommandTest, TakesItsUrlFromTheEnvironment) {
  const auto node = StartNode();
  const std::string setting = "LAPSE_URL=lapse://" + node->address();
  const Words command = {"env", setting, kLapse, "--timeout", "60s", "set", "k", "v"};
  EXPECT_EQ(Must(RunProcess(command)).standard_output, "OK\n");
  EXPECT_EQ(Must(node->client().Get("k")), "v");
}

TEST(CommandTest, TheExitCodeTellsARefusalFromSilence) {
  const auto node = StartNode();
  ExpectError(Lapse(node->address(), {"get"}), kFailed, "wrong number of arguments");
  ExpectError(Lapse(node->address(), {"statsu"}), kFailed, "unknown command");
  ExpectError(Lapse(absl::StrCat("127.0.0.1:", node->port()), {"ping"}), kNoAnswer, "grpc-port");
  EXPECT_EQ(Output(node->address(), {"shutdown"}), "OK\n");
  EXPECT_EQ(Must(node->process().Wait()), 0);
  ExpectError(Lapse(node->address(), {"ping"}), kNoAnswer, "cannot reach " + node->address());
}

TEST(CommandTest, BadUsageIsNamedBeforeAnyCall) {
  const auto absent = Must(LocalNode::Prepare(kLapsed));
  const std::vector<std::pair<Words, std::string>> cases = {
      {{}, "give a command"},
      {{"--nope", "ping"}, "no option \"--nope\""},
      {{"-n", "x", "ping"}, "\"x\" is not a number"},
      {{"select", "1"}, "--database"},
      {{"status", "now"}, "unexpected argument \"now\""},
      {{"replica"}, "delay pause step resume"},
      {{"replica", "delay"}, "required"},
      {{"replica", "delay", "soon"}, "\"soon\" is not a time"},
      {{"replica", "step", "0"}, "\"0\" is not a number from 1"},
      {{"lab", "nope"}, "stale-read expiry"},
      {{"lab", "expiry", "--due", "0"}, "--due"},
      {{"lab", "lru", "--keys", "5"}, "from 100"},
      {{"lab", "hit-ratio", "--capacity", "1,0"}, "\"0\" is not a percentage"},
      {{"lab", "hit-ratio", "--capacity", "nan"}, "\"nan\" is not a percentage"},
      {{"lab", "hit-ratio", "--policy", "lru"}, "not one of allkeys-random"},
      {{"lab", "hit-ratio", "--load", "zigzag"}, "power-law"},
      {{"lab", "hit-ratio", "--trace", "file", "--keys", "5"}, "excludes"}};
  for (const auto& [words, text] : cases) {
    ExpectError(Lapse(absent->address(), words), kBadUsage, text);
  }
  ExpectError(Lapse("redis://localhost", {"ping"}), kBadUsage, "lapse://HOST:PORT");
}

class ClusterCliTest : public ::testing::Test {
 protected:
  std::string OnReplica(const Words& words) const { return Output(replica_->address(), words); }

  const std::unique_ptr<LocalNode> primary_ = StartNode();
  const std::unique_ptr<LocalNode> replica_ = StartNode(primary_->ReplicaFlags());
};

TEST_F(ClusterCliTest, NoOutputCarriesAUsersControlBytes) {
  const std::string bytes = "\x1b[2J\r\a\x9b";
  OnReplica({"replica", "pause"});
  Must(primary_->client().Set(bytes, bytes));
  ASSERT_TRUE(WaitUntilReceived(*replica_, 1));
  const std::vector<Words> calls = {{"replica", "step"},
                                    {"get", bytes},
                                    {"keys", "*"},
                                    {bytes},
                                    {"config", "set", bytes, bytes},
                                    {"--" + bytes},
                                    {"replica", "delay", bytes},
                                    {"lab", "expiry", "--lapsed", bytes}};
  for (const Words& words : calls) {
    const ProcessResult result = Lapse(replica_->address(), words);
    const std::string output = result.standard_output + result.standard_error;
    EXPECT_THAT(output, HasSubstr("\\x1b[2J"));
    EXPECT_TRUE(std::ranges::all_of(output, [](unsigned char byte) {
      return byte == '\n' || absl::ascii_isprint(byte);
    })) << ::testing::PrintToString(output);
  }
}

TEST_F(ClusterCliTest, RawBytesReachAFileButNotATerminal) {
  Must(primary_->client().Set("k", "\x1b[2J"));
  EXPECT_EQ(Output(primary_->address(), {"--raw", "get", "k"}), "\x1b[2J\n");
  const std::string line =
      absl::StrCat("'", kLapse, "' --timeout 60s --url ", primary_->address(), " --raw get k");
  EXPECT_EQ(Must(RunProcess({"script", "--quiet", "--command", line, "/dev/null"})).standard_output,
            "\\x1b[2J\r\n");
}

TEST_F(ClusterCliTest, StatusShowsEveryNodeGivenAnyOne) {
  const auto other = StartNode(primary_->ReplicaFlags());
  OnReplica({"replica", "pause"});
  Must(primary_->client().Command({"MSET", "a", "1", "b", "2"}));
  ASSERT_TRUE(WaitUntilReceived(*replica_, 2));
  ASSERT_TRUE(WaitUntilApplied(*other, 2));
  ASSERT_TRUE(WaitUntil([&] { return Must(other->admin().Status()).upstream->lag.has_value(); }));
  for (const LocalNode* node : {primary_.get(), replica_.get(), other.get()}) {
    const std::string table = Output(node->address(), {"status"});
    EXPECT_EQ(std::ranges::count(table, '\n'), 4) << table;
    for (const std::string& row :
         {primary_->address() + " +primary +1 +2 +- +- +2 +ready\n",
          replica_->address() + " +replica +1 +0 +2 +[^\n]+ 0 +streaming, paused\n",
          other->address() + " +replica +1 +2 +0 +[0-9.]+ ms +2 +streaming\n"}) {
      EXPECT_THAT(table, ContainsRegex(row));
    }
  }
}

TEST_F(ClusterCliTest, StatusShowsWhatIsLeftOfAClusterAndFails) {
  Must(primary_->Stop(SIGKILL));
  ASSERT_TRUE(WaitUntil([&] { return !Must(replica_->admin().Status()).upstream->error.empty(); }));
  const ProcessResult result = Lapse(replica_->address(), {"status"});
  ExpectError(result, kNoAnswer, "cannot reach " + primary_->address());
  EXPECT_THAT(result.standard_output, ContainsRegex(primary_->address() + "[ -]+no answer\n" +
                                                    replica_->address() + " +replica.*link down"));
}

TEST_F(ClusterCliTest, AReplicaIsPausedSteppedAndResumed) {
  ExpectError(Lapse(replica_->address(), {"replica", "step"}), kFailed, "not paused");
  EXPECT_THAT(OnReplica({"replica", "pause"}), HasSubstr("paused at sequence 0"));
  for (const char* value : {"1", "2", "3"}) Must(primary_->client().Set("k", value));
  ASSERT_TRUE(WaitUntilReceived(*replica_, 3));
  EXPECT_THAT(OnReplica({"replica", "step", "2"}), HasSubstr("applied 2 writes"));
  EXPECT_EQ(Must(replica_->client().Get("k")), "2");
  OnReplica({"replica", "resume"});
  EXPECT_TRUE(WaitUntilApplied(*replica_, 3));
}

TEST_F(ClusterCliTest, ADelayHoldsRecordsUntilItIsEnded) {
  OnReplica({"replica", "delay", "1h"});
  Must(primary_->client().Set("k", "v"));
  ASSERT_TRUE(WaitUntilReceived(*replica_, 1));
  EXPECT_EQ(OnReplica({"get", "k"}), "(nil)\n");
  EXPECT_THAT(OnReplica({"status"}), HasSubstr("streaming, delay 1h\n"));
  OnReplica({"replica", "delay", "0"});
  EXPECT_TRUE(WaitUntilApplied(*replica_, 1));
  ExpectError(Lapse(primary_->address(), {"replica", "delay", "1h"}), kFailed,
              "such as " + replica_->address());
}

TEST(ChartTest, AColumnIsBlankOnlyAtZero) {
  EXPECT_EQ(
      cli::Draw(
          {.values = {600, 300, 1, 0}, .maximum = 600, .left_label = "a", .right_label = "z"}),
      "  600 |#\n"
      "      |#\n"
      "      |#\n"
      "      |##\n"
      "      |##\n"
      "      |##.\n"
      "    0 +----\n"
      "       a  z\n");
}

using LabTest = ThrowawayNodesTest;

TEST_F(LabTest, StaleReadShowsThatHidingCoversOnlyAKnownDeadline) {
  const std::string output = RunToEnd({kLapse, "lab", "stale-read", "--delay", "1s"});
  EXPECT_THAT(output, ContainsRegex("write appended.*deadline.*DEL appended.*first stale read.*"
                                    "DEL applied.*Stale window.*replica-expired-reads hide"));
  for (const char* row : {"serve +expires +[1-9][0-9]* +0 ", "hide +expires +[0-9]+ +[1-9]",
                          "hide +is deleted +[1-9]", "hide +is shortened +[1-9]"}) {
    EXPECT_THAT(output, ContainsRegex(row));
  }
}

TEST_F(LabTest, StaleReadPrintsCausesBeforeEffectsHoweverCloseTheyAre) {
  const std::vector<std::string> trials =
      absl::StrSplit(RunToEnd({kLapse, "lab", "stale-read", "--ttl", "1", "--delay", "1"}),
                     "replica-expired-reads");
  ASSERT_EQ(trials.size(), 5);
  for (const std::string& trial : trials) {
    for (const char* impossible :
         {"(  deadline|write applied).*write appended", "  deadline.*EXPIRE appended",
          "DEL appended.*  deadline", "read:.*(write applied|DEL appended)",
          "DEL applied.*(primary|replica)  ", "window: -"}) {
      EXPECT_THAT(trial, testing::Not(ContainsRegex(impossible)));
    }
  }
}

TEST(TimelineTest, StaleWindowBeginsOnceTheKeyIsDueAndTheReplicaHasIt) {
  Timeline timeline;
  timeline.write.applied = absl::Milliseconds(600);
  timeline.stale = {.count = 1, .last = absl::Milliseconds(700)};
  timeline.deadline = absl::Milliseconds(100);
  EXPECT_EQ(timeline.StaleWindow(), absl::Milliseconds(100));
  timeline.deadline = absl::Milliseconds(650);
  EXPECT_EQ(timeline.StaleWindow(), absl::Milliseconds(50));
}

TEST_F(LabTest, ExpiryShowsExactRemovingEveryDueKeyAndOffNone) {
  const std::string output =
      RunToEnd({kLapse, "lab", "expiry", "--due", "500", "--live", "20000", "--duration", "2s"});
  for (const char* row :
       {"\nexact +[0-9]+ +[0-9]+ +0 +[0-9.]+ ms\n", "\nsampled +[0-9]+ +[0-9]+ +[1-9][0-9]* +-\n",
        "\noff +500 +500 +500 +-\n", "500 \\|#{64}\n"}) {
    EXPECT_THAT(output, ContainsRegex(row));
  }
}

TEST_F(LabTest, AnInterruptedLabCleansUpAndDiesOfTheSignal) {
  const auto lab = Start({kLapse, "lab", "stale-read", "--ttl", "10m"});
  Await(*lab, "replica-expired-reads serve");
  lab->Signal(SIGINT);
  EXPECT_EQ(Must(lab->Wait()), 128 + SIGINT);
}

class UpTest : public ThrowawayNodesTest {
 protected:
  std::unique_ptr<ChildProcess> StartUp() const {
    auto up = Start({LAPSE_UP, "--bin", LAPSE_BIN_DIR, "--port", absl::StrCat(ports_.port())});
    Await(*up, "Press Ctrl-C");
    return up;
  }

  // Of the node whose port lies `offset` above the first.
  std::string AddressAt(int offset) const {
    return absl::StrCat("127.0.0.1:", ports_.grpc_port() + offset);
  }

  // Enough for a second cluster, which moves 10 up.
  const PortReservation ports_ = Must(PortReservation::Create(13));
};

TEST_F(UpTest, ShowsAStaleReadAndLeavesANormalClusterUntilItIsStopped) {
  const auto up = StartUp();
  EXPECT_THAT(up->standard_output(), ContainsRegex("primary> get session\n +\\(nil\\)\n.*"
                                                   "replica-1> get session\n +\"alice\"\n.*DEL.*"
                                                   "replica-1> get session\n +\\(nil\\)\n"));
  EXPECT_THAT(Output(AddressAt(0), {"status"}),
              ContainsRegex("ready\n[^\n]+streaming\n[^\n]+streaming\n$"));
  EXPECT_THAT(Output(AddressAt(1), {"config", "get", "replica-expired-reads"}), HasSubstr("hide"));

  Output(AddressAt(2), {"shutdown"});
  Await(*up, "replica-2 has stopped");
  EXPECT_EQ(Output(AddressAt(1), {"ping"}), "PONG\n");

  up->Signal(SIGTERM);
  EXPECT_EQ(Must(up->Wait()), 0) << up->standard_error();
  for (const int offset : {0, 1}) {
    EXPECT_EQ(Lapse(AddressAt(offset), {"ping"}).exit_code, kNoAnswer);
  }
}

TEST_F(UpTest, ASecondClusterTakesOtherPortsAndLeavesTheFirstAlone) {
  const auto first = StartUp();
  const auto second = StartUp();
  EXPECT_THAT(second->standard_output(), HasSubstr("lapse://" + AddressAt(10) + " status"));
  kill(-second->pid(), SIGINT);  // As Ctrl-C does, to the nodes too.
  EXPECT_EQ(Must(second->Wait()), 0) << second->standard_error();

  EXPECT_THAT(Output(AddressAt(0), {"info"}), HasSubstr("\nmaster_repl_offset:2\n"));
  first->Signal(SIGINT);
  EXPECT_EQ(Must(first->Wait()), 0) << first->standard_error();
}

}  // namespace
}  // namespace lapse::lab
