// What a Redis client can send that is wrong, odd or too much.
#include <algorithm>
#include <list>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/random.h"
#include "common/text.h"
#include "tests/cluster/test_node.h"

namespace lapse::cluster {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

std::string Repeat(const std::string& text, size_t times) {
  std::string result;
  for (size_t i = 0; i < times; ++i) result += text;
  return result;
}

// Whatever a test sends, a key and a connection from before it must be unharmed.
class RespInputTest : public testing::Test {
 protected:
  void SetUp() override { node_.Do("SET bystander unharmed"); }
  void TearDown() override { EXPECT_EQ(node_.Ask("GET bystander"), "$unharmed"); }

  RespClient Connect() const { return RespClient(node_->port()); }

  TestNode node_;
};

TEST_F(RespInputTest, MalformedRequestIsNamedAndEndsItsConnectionAfterEarlierReplies) {
  const std::pair<std::string, const char*> cases[] = {
      {"*x\r\n", "invalid multibulk length"},
      {"*\r\n", "invalid multibulk length"},
      {"*1\n$4\n", "invalid multibulk length"},
      {"*2147483648\r\n", "invalid multibulk length"},
      {"*18446744073709551617\r\n", "invalid multibulk length"},
      {"*" + std::string(100, '1'), "invalid multibulk length"},
      {"*1\r\n+PING\r\n", "expected '$', got '+'"},
      {"*1\r\n*1\r\n", "expected '$', got '*'"},
      {"*1\r\n\r\n", "expected '$', got ' '"},
      {"*1\r\n$-1\r\n", "invalid bulk length"},
      {"*1\r\n$04\r\nPING\r\n", "invalid bulk length"},
      {"*1\r\n$9223372036854775807\r\n", "invalid bulk length"},
      {"*1\r\n$536870913\r\n", "invalid bulk length (above proto-max-bulk-len)"},
      {"*2\r\n$3\r\nDEL\r\n$9\r\nbystanderXX", "invalid CRLF in request"},
      {"DEL \"bystander\r\n", "unbalanced quotes in request"},
      {"DEL 'by'stander\r\n", "unbalanced quotes in request"},
      {std::string(70'000, 'x'), "too big inline request"},
  };
  for (const auto& [bytes, cause] : cases) {
    SCOPED_TRACE(Quoted(bytes));
    RespClient client = Connect();
    client.Send("PING\r\n" + bytes + "\r\nDEL bystander\r\n");
    EXPECT_EQ(client.Read().text, "+PONG");
    EXPECT_EQ(client.Read().text, absl::StrCat("-ERR Protocol error: ", cause));
    EXPECT_EQ(client.Read().text, "closed");
  }
}

TEST_F(RespInputTest, HttpRequestRunsNothing) {
  for (const std::string start : {"POST / HTTP/1.1\r\n", "PUT / HTTP/1.1\r\nHost: localhost\r\n"}) {
    RespClient client = Connect();
    client.Send(start + "\r\nDEL bystander\r\n");
    EXPECT_EQ(client.Read().text, "closed");
  }
}

TEST_F(RespInputTest, RequestMayArriveAByteAtATimeAndEmptyOnesAreSkipped) {
  const std::string bytes =
      "*0\r\n\r\n*-1\r\n" + Encode({"SET", "k", Noise(120)}) + "ECHO \"a\\x00 b\"\nGET k\r\n";
  RespClient client = Connect();
  for (const char byte : bytes) {
    const int64_t received = node_.Number("total_net_input_bytes");
    client.Send({&byte, 1});
    // Each INFO adds its own bytes.
    int64_t polled = 0;
    AWAIT(node_.Number("total_net_input_bytes") > received + (polled += Encode({"INFO"}).size()));
  }
  EXPECT_EQ(client.Read().text, "+OK");
  EXPECT_EQ(client.Read().text, std::string("$a\0 b", 5));
  EXPECT_EQ(client.Read().text, "$" + Noise(120));
}

TEST_F(RespInputTest, RequestThatIsCutShortDoesNothing) {
  const std::string request = Encode({"SET", "bystander", "harmed"});
  for (size_t size = 0; size < request.size(); ++size) {
    RespClient client = Connect();
    client.Send("PING\r\n" + request.substr(0, size));
    client.EndInput();
    EXPECT_EQ(client.Read().text, "+PONG");
    EXPECT_EQ(client.Read().text, "closed");
  }
  AWAIT(node_.Number("connected_clients") == 1);
}

TEST_F(RespInputTest, DamagedPipelinesGetWellFormedRepliesAndLeakNoConnection) {
  const std::string intact = Encode({"SET", "k", "1", "EX", "100"}) + "INCRBY k '5'\r\n" +
                             Encode({"MGET", "k", Noise(20)}) + Encode({"SCAN", "0", "MATCH", "*"});
  Random random(GTEST_FLAG_GET(random_seed));
  for (int round = 0; round < 1000; ++round) {
    std::string bytes = Repeat(intact, 6);
    for (int edit = 0; edit < 3; ++edit) {
      const std::string filler = random.Below(2) == 0
                                     ? Noise(random.Below(3), random.Next())
                                     : intact.substr(random.Below(intact.size()), random.Below(9));
      const size_t at = random.Below(bytes.size());
      bytes.replace(at, random.Below(3), filler);
    }
    RespClient client = Connect();
    client.Send(bytes);
    client.EndInput();
    ASSERT_NO_THROW(while (client.Read().text != "closed"){}) << Quoted(bytes, bytes.size());
  }
  AWAIT(node_.Number("connected_clients") == 1);
}

TEST_F(RespInputTest, OverflowingTimeOrSizeChangesNothing) {
  for (const char* line :
       {"SET bystander x EX 9223372036854775807", "SET bystander x PX 9223372036854775807",
        "SET bystander x EXAT 9223372036854776", "SETEX bystander 9223372036854775 x",
        "PSETEX bystander 9223372036854775807 x", "GETEX bystander EX 18446744073709552",
        "EXPIRE bystander 18446744073709552", "EXPIRE bystander -18446744073709552",
        "PEXPIRE bystander 9223372036854775807", "EXPIREAT bystander 9223372036854776"}) {
    EXPECT_THAT(node_.Ask(line), StartsWith("-ERR invalid expire time in")) << line;
  }
  EXPECT_EQ(node_.Ask("TTL bystander"), ":-1");
  EXPECT_EQ(node_.Number("master_repl_offset"), 1);
  // Modulo 2^64 it would be 1 GiB.
  EXPECT_THAT(node_.Ask("CONFIG SET repl-backlog-size 17179869185gb"), HasSubstr("memory value"));
  EXPECT_EQ(node_.Number("repl_backlog_size"), 256 * kMiB);
}

TEST_F(RespInputTest, DeclaredLengthAllocatesNothing) {
  // Address space, since memory that is allocated and never touched is not resident.
  const int64_t before = node_.MemoryBytes("VmSize");
  std::list<RespClient> clients;
  for (int i = 0; i < 16; ++i) {
    for (const char* start :
         {"*2147483647\r\n$1\r\nx\r\n", "*2\r\n$4\r\nECHO\r\n$536870912\r\nx"}) {
      RespClient& client = clients.emplace_back(node_->port());
      client.Send(absl::StrCat("PING\r\n", start));
      ASSERT_EQ(client.Read().text, "+PONG");
    }
  }
  EXPECT_LT(node_.MemoryBytes("VmSize") - before, 512 * kMiB);
  EXPECT_EQ(node_.Number("connected_clients"), 33);
}

TEST_F(RespInputTest, ValueMayReachProtoMaxBulkLenButNotPassIt) {
  node_.Do("CONFIG SET proto-max-bulk-len 1mb");
  EXPECT_EQ(node_.Run({"SET", "k", Noise(kMiB)}), "+OK");
  EXPECT_THAT(node_.Ask("APPEND k x"), HasSubstr("proto-max-bulk-len"));
  EXPECT_THAT(node_.Ask("SETRANGE k 1048576 x"), HasSubstr("proto-max-bulk-len"));
  EXPECT_THAT(Connect().Run({"SET", "k", Noise(kMiB + 1)}), HasSubstr("proto-max-bulk-len"));
  EXPECT_TRUE(node_.Ask("GET k") == "$" + Noise(kMiB));
}

TEST_F(RespInputTest, ClientCanFinishSendingAnOversizedValueAndThenReadWhyItFailed) {
  node_.Do("CONFIG SET proto-max-bulk-len 1mb");
  const int64_t before = node_.MemoryBytes();
  RespClient client = Connect();
  EXPECT_TRUE(client.Send(Encode({"SET", "k", std::string(64 * kMiB, 'x')}) + "DEL bystander\r\n"));
  EXPECT_THAT(client.Read().text, HasSubstr("proto-max-bulk-len"));
  EXPECT_EQ(client.Read().text, "closed");
  EXPECT_TRUE(GrewLessThan(node_, before, 32 * kMiB));
}

TEST_F(RespInputTest, ClientThatStaysAfterAProtocolErrorIsCutOffInTheEnd) {
  RespClient client = Connect();
  client.Send("*x\r\n");
  EXPECT_THAT(client.Read().text, HasSubstr("Protocol error"));
  AWAIT(!client.Send("DEL bystander\r\n"));
  EXPECT_EQ(node_.Number("connected_clients"), 1);
}

TEST_F(RespInputTest, EndlessRequestIsCutOffAtTheQueryBufferLimit) {
  node_.Do("CONFIG SET client-query-buffer-limit 2mb");
  const int64_t before = node_.MemoryBytes();
  RespClient client = Connect();
  client.Send("*2147483647\r\n");
  const std::string arguments = Repeat("$0\r\n\r\n", kMiB / 6);
  for (int blocks = 0; blocks < 64; ++blocks) ASSERT_TRUE(client.Send(arguments));
  EXPECT_THAT(client.Read().text, HasSubstr("client-query-buffer-limit"));
  EXPECT_EQ(node_.Number("client_query_buffer_limit_disconnections"), 1);
  EXPECT_TRUE(GrewLessThan(node_, before, 32 * kMiB));
}

TEST_F(RespInputTest, ReplyPastMaxReplySizeIsRefusedBeforeItIsBuilt) {
  node_.Do("CONFIG SET max-reply-size 4mb");
  node_.Do("SETRANGE k 1000000 x");
  const int64_t before = node_.MemoryBytes();
  EXPECT_THAT(node_.Ask("MGET" + Repeat(" k", 500)), StartsWith("-TOOBIG"));
  EXPECT_TRUE(GrewLessThan(node_, before, 32 * kMiB));
}

TEST_F(RespInputTest, ClientThatNeverReadsIsCutOffAtTheReplyBufferLimit) {
  node_.Do("CONFIG SET client-reply-buffer-limit 4mb");
  node_.Do("SETRANGE k 100000 x");
  const int64_t before = node_.MemoryBytes();
  RespClient client = Connect();
  const std::string requests = Repeat("GET k\r\n", 10'000);
  for (int blocks = 0; client.Send(requests); ++blocks) {
    ASSERT_LT(blocks, 3000);
    ASSERT_EQ(node_.Ask("PING"), "+PONG");
  }
  EXPECT_EQ(node_.Number("client_output_buffer_limit_disconnections"), 1);
  EXPECT_THAT(node_.Output(), HasSubstr("client-reply-buffer-limit"));
  EXPECT_TRUE(GrewLessThan(node_, before, 64 * kMiB));
}

TEST_F(RespInputTest, ClientThatReadsLateGetsEveryReplyInOrderAtLittleCost) {
  const std::string value = Noise(kMiB);
  ASSERT_EQ(node_.Run({"SET", "k", value}), "+OK");
  const int64_t before = node_.MemoryBytes();
  RespClient client = Connect();
  client.Send(Repeat("INCR n\r\nGET k\r\n", 200));
  client.EndInput();
  AWAIT(node_.Ask("GET n") != "nil");
  EXPECT_NE(node_.Ask("GET n"), "$200");
  for (int i = 1; i <= 200; ++i) {
    ASSERT_EQ(client.Read().text, absl::StrCat(":", i));
    ASSERT_TRUE(client.Read().text == "$" + value);
  }
  EXPECT_EQ(client.Read().text, "closed");
  EXPECT_TRUE(GrewLessThan(node_, before, 64 * kMiB));
}

TEST_F(RespInputTest, ClientThatLeavesWithRepliesUnreadIsForgotten) {
  node_.Do("SETRANGE k 1000000 x");
  for (int i = 0; i < 20; ++i) Connect().Send(Repeat("GET k\r\n", 100));
  AWAIT(node_.Number("total_connections_received") == 21 && node_.Number("connected_clients") == 1);
}

TEST_F(RespInputTest, ConnectionPastMaxclientsIsRefusedUntilAnotherLeaves) {
  node_.Do("CONFIG SET maxclients 2");
  RespClient second = Connect();
  EXPECT_EQ(second.Ask("PING"), "+PONG");
  EXPECT_EQ(Connect().Read().text, "-ERR max number of clients reached");
  EXPECT_EQ(second.Ask("QUIT"), "+OK");
  EXPECT_EQ(second.Read().text, "closed");
  EXPECT_EQ(Connect().Ask("PING"), "+PONG");
}

TEST_F(RespInputTest, AnyBytesSurviveBothProtocolsTheStreamASnapshotAndARestart) {
  const TestNode early(node_->ReplicaFlags());
  Words texts = {"", "\r\n", "*1\r\n$4\r\nQUIT\r\n", std::string(3, '\0'), "\xC3\x28"};
  for (int byte = 0; byte < 256; ++byte) texts.emplace_back(1, static_cast<char>(byte));
  // Around each size at which a length needs another byte.
  for (const size_t size : {128, 256, 16'384, 65'536}) {
    for (const size_t near : {size - 1, size, size + 1}) texts.push_back(Noise(near, near));
  }
  for (const std::string& text : texts) ASSERT_EQ(node_.Run({"SET", text, text, "NX"}), "+OK");
  const TestNode late(node_->ReplicaFlags());
  EXPECT_TRUE(Converges(early, node_));
  EXPECT_TRUE(Converges(late, node_));
  node_.Restart(SIGKILL);
  for (const std::string& text : texts) {
    EXPECT_TRUE(node_.Run({"GET", text}) == "$" + text) << Quoted(text);
    EXPECT_TRUE(Must(node_->client().Get(text)) == text) << Quoted(text);
  }
  const std::string dump = node_.DumpLog();
  EXPECT_TRUE(
      std::ranges::all_of(dump, [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); }));
  EXPECT_EQ(std::ranges::count(dump, '\n'), texts.size() + 3);  // The bystander and two epochs.
}

TEST_F(RespInputTest, DeletingEveryKeyGivesBackTheMemoryOfTheTablesToo) {
  constexpr int kKeys = 100'000;
  const int64_t empty = node_.Number("used_memory");
  node_.Fill(kKeys, 8, "EX 100000");
  const int64_t full = node_.Number("used_memory");
  Words request = {"DEL"};
  for (int i = 0; i < kKeys; ++i) request.push_back(absl::StrCat("key:", i));
  EXPECT_EQ(node_.Run(request), absl::StrCat(":", kKeys));
  EXPECT_LT(node_.Number("used_memory") - empty, (full - empty) / 10);
}

}  // namespace
}  // namespace lapse::cluster
