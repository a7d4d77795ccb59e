// A RESP connection by hand, and then the threaded server over loopback.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <fstream>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "client/lab/os/port_reservation.h"
#include "client/lab/os/wait.h"
#include "node/resp/resp_handler.h"
#include "node/resp/resp_server.h"
#include "tests/support/manual_clock.h"
#include "tests/support/memory_node.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

std::string Repeated(const std::string& text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

std::string Bulk(const std::string& bytes) {
  return "$" + std::to_string(bytes.size()) + "\r\n" + bytes + "\r\n";
}

std::string SetEx(const std::string& key, const std::string& value) {
  return "*5\r\n" + Bulk("SET") + Bulk(key) + Bulk(value) + Bulk("EX") + Bulk("60");
}

class RespHandlerTest : public testing::Test {
 protected:
  // As an I/O thread does, for a client that is not reading.
  static void Send(RespHandler& handler, std::string_view bytes, size_t piece = SIZE_MAX) {
    while (!bytes.empty()) {
      const std::span<char> room = handler.FittedInputRoom();
      const size_t count = bytes.copy(room.data(), std::min(room.size(), piece));
      bytes.remove_prefix(count);
      handler.Received(count);
      while (handler.runnable()) handler.Continue();
    }
  }

  std::string ReadAll(RespHandler& handler) {
    std::string replies;
    while (node_->log().Flush().ok() && !handler.output().empty()) {
      replies += handler.output();
      handler.Sent(handler.output().size());
      while (handler.runnable()) handler.Continue();
    }
    return replies;
  }

  ManualClock clock_;
  MemoryNode node_{clock_,
                   kPrimary,
                   {"--client-query-buffer-limit", "3mb", "--client-reply-buffer-limit", "2mb"}};
  RespHandler::Workspace workspace_{node_.node()};
  RespHandler client_{workspace_};
  RespHandler other_{workspace_};
};

TEST_F(RespHandlerTest, ClientsOfOneThreadKeepTheirOwnHalfRequestsAndDatabases) {
  const std::string first = "SELECT 1\r\n*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$1\r\na\r\nGET k\r\n";
  const std::string second = "*2\r\n$4\r\nINCR\r\n$1\r\nk\r\n*0\r\nINCRBY k 10\r\nMGET k x\r\n";
  for (size_t at = 0; at < std::max(first.size(), second.size()); ++at) {
    if (at < first.size()) Send(client_, first.substr(at, 1));
    if (at < second.size()) Send(other_, second.substr(at, 1));
  }
  EXPECT_EQ(ReadAll(client_), "+OK\r\n+OK\r\n$1\r\na\r\n");
  EXPECT_EQ(ReadAll(other_), ":1\r\n:11\r\n*2\r\n$2\r\n11\r\n$-1\r\n");
}

TEST_F(RespHandlerTest, TheSentinelsPortAnswersWhileTheNodeIsLoading) {
  MemoryNode loading(clock_, kPrimary,
                     {"--etcd-endpoints", "http://127.0.0.1:2379", "--cluster-name", "shop",
                      "--sentinel-port", "26379"});
  ASSERT_TRUE(loading.Reopen().ok());
  EXPECT_THAT(loading.Run({"PING"}), StartsWith("-LOADING"));
  RespHandler::Workspace workspace(loading.node(), /*of_sentinel=*/true);
  RespHandler client(workspace);
  Send(client, "PING\r\nSENTINEL MASTERS\r\nROLE\r\n");
  EXPECT_EQ(client.output(), "+PONG\r\n*0\r\n*2\r\n" + Bulk("sentinel") + "*1\r\n" + Bulk("shop"));
}

TEST_F(RespHandlerTest, ShortRequestsWaitForContinueAndLongOnesRunAtOnce) {
  Lookahead keys(node_->store());
  const auto defers = [&](RespHandler& handler, const std::string& bytes) {
    return handler.ReceivedOrDeferred(bytes.copy(handler.InputRoom().data(), bytes.size()), keys);
  };
  EXPECT_TRUE(defers(client_, "*2\r\n$4\r\nINCR\r\n$1\r\nk\r\n*2\r\n$3\r\nGET"));
  EXPECT_FALSE(defers(other_, Repeated("INCR k\r\n", 100)));
  EXPECT_EQ(keys.Take().name, "k");
  client_.Continue();
  EXPECT_FALSE(defers(client_, "\r\n$1\r\nk\r\n"));
  EXPECT_EQ(ReadAll(client_), ":101\r\n" + Bulk("101"));
}

TEST_F(RespHandlerTest, LargeValueGoesOutAsItWasReadWhereverTheSocketStopsTakingIt) {
  const std::string value = Repeated("0123456789", 2000);
  const std::string expected = "+PONG\r\n" + Bulk(value) + Bulk(value) + ":20000\r\n";
  for (const size_t taken : {0, 3, 15, 16, 9000, 20'015, 20'016, 30'000, 40'035}) {
    node_.Run({"SET", "k", value});
    Send(client_, "PING\r\nGET k\r\nGET k\r\nSTRLEN k\r\n");
    node_.Run({"SETRANGE", "k", "10000", "changed"});
    node_.Run({"DEL", "k"});
    std::string offered;
    for (const std::string_view part : client_.OutputParts()) offered += part;
    EXPECT_EQ(client_.OutputParts()[1].size(), value.size());
    client_.Sent(taken);
    EXPECT_TRUE(offered == expected);
    EXPECT_TRUE(ReadAll(client_) == expected.substr(taken)) << taken;
  }
}

TEST_F(RespHandlerTest, LargeValueIsKeptWhereItWasRead) {
  const std::string value = Repeated("0123456789", 10'000);
  const std::string request = SetEx("k", value);
  Send(client_, request + request.substr(0, 5000));
  const char* const rest_read_to = client_.FittedInputRoom().data();
  Send(client_, request.substr(5000));
  Send(other_, "GET k\r\n");
  const std::string_view stored = other_.OutputParts()[1];
  EXPECT_TRUE(stored == value);
  EXPECT_EQ(rest_read_to - stored.data(), 5000 - request.find(value));
}

TEST_F(RespHandlerTest, RequestsRightBehindALargeValueMayChangeOrDeleteIt) {
  for (const size_t size : {32'768, 40'000, 65'400, 65'536, 100'000, 300'000}) {
    for (const size_t piece : {200, 1024, 65'000, 1 << 20}) {
      SCOPED_TRACE(testing::Message() << size << " bytes in pieces of " << piece);
      const std::string value = Repeated("01234567", size / 8);
      Send(client_,
           SetEx("a", value) + SetEx("a", value) + "APPEND a z\r\n" + SetEx("b", value) +
               "DEL b\r\nECHO x\r\n" + SetEx("c", value),
           piece);
      Send(client_, "SETRANGE c " + std::to_string(size + 2) + " z\r\n");
      EXPECT_EQ(ReadAll(client_), "+OK\r\n+OK\r\n:" + std::to_string(size + 1) +
                                      "\r\n+OK\r\n:1\r\n" + Bulk("x") +
                                      "+OK\r\n:" + std::to_string(size + 3) + "\r\n");
      Send(other_, "GET a\r\nGET c\r\n");
      EXPECT_TRUE(ReadAll(other_) == Bulk(value + "z") + Bulk(value + std::string("\0\0z", 3)));
    }
  }
}

TEST_F(RespHandlerTest, RequestsWhoseValuesCannotKeepABufferAreReadWhole) {
  const std::string value(40'000, 'v');
  for (const std::string& request :
       {SetEx("k", std::string(65'536, 'v')), "*3\r\n" + Bulk("RPUSH") + Bulk("l") + Bulk(value),
        "*5\r\n" + Bulk("MSET") + Bulk("a") + Bulk(value) + Bulk("b") + Bulk(value)}) {
    Send(client_, request);
    EXPECT_GE(client_.FittedInputRoom().size(), request.size());
  }
  Send(client_, SetEx("k", value) + Repeated("PING\r\n", 1000));
  Send(client_, Repeated("PING\r\n", 1000));
  EXPECT_GE(client_.FittedInputRoom().size(), value.size());
}

TEST_F(RespHandlerTest, DeclaredLengthClaimsNoMoreThanTheClientHasSent) {
  Send(client_, SetEx("k", std::string(40'000, 'v')));
  Send(client_, SetEx("k", std::string(900'000, 'v')).substr(0, 100));
  EXPECT_LT(client_.FittedInputRoom().size(), 40'000);
}

TEST_F(RespHandlerTest, LargeValueThatIsNotToBeAnsweredLeavesNothingBehind) {
  node_.Run({"SET", "k", std::string(20'000, 'v')});
  Send(client_, "CLIENT REPLY SKIP\r\nGET k\r\nPING\r\n");
  EXPECT_EQ(ReadAll(client_), "+PONG\r\n");
}

TEST_F(RespHandlerTest, NamesThatBeginAlikeAreToldApart) {
  Send(client_, "rpush l a\r\nZREMRANGEBYrank z 0 1\r\nrpushx m a\r\n");
  EXPECT_EQ(ReadAll(client_), ":1\r\n:0\r\n:0\r\n");
  for (const std::string name : {"zremrangebyrant", "zremran", "zremrang", "ge", "\"\\x00get\""}) {
    Send(client_, name + " z 0 1\r\n");
    EXPECT_THAT(ReadAll(client_), StartsWith("-ERR unknown command")) << name;
  }
}

// Its wall clock gains a second each time that it is read.
class HastyClock final : public Clock {
 public:
  int64_t UnixMicros() const override { return now_us_ += 1'000'000; }
  absl::Duration Monotonic() const override { return absl::ZeroDuration(); }

 private:
  mutable int64_t now_us_ = ManualClock::kStartMs * 1000;
};

TEST_F(RespHandlerTest, OnlyBriefCommandsOfOneBatchShareAReadingOfTheClock) {
  const HastyClock clock;
  MemoryNode node(clock, kPrimary, {"--appendonly", "no"});
  node.Run({"SET", "large", std::string(20'000, 'v')});
  RespHandler::Workspace workspace(node.node());
  RespHandler client(workspace);
  const auto outlives = [&](const std::string& between, const std::string& next_read) {
    Send(client, "SET k v PX 500\r\n" + between);
    Send(client, next_read);
    return ReadAll(client).ends_with(Bulk("v"));
  };
  EXPECT_TRUE(outlives("GET other\r\nGET k\r\n", ""));
  EXPECT_FALSE(outlives("", "GET k\r\n"));
  EXPECT_FALSE(outlives("KEYS other\r\nGET k\r\n", ""));
  EXPECT_FALSE(outlives("SRANDMEMBER other -1000\r\nGET k\r\n", ""));
  EXPECT_FALSE(outlives("GET large\r\nGET k\r\n", ""));
  EXPECT_FALSE(outlives("SET other v" + Repeated(" NX", 100) + "\r\nGET k\r\n", ""));
  EXPECT_FALSE(outlives("SET other " + std::string(20'000, 'v') + "\r\nGET k\r\n", ""));
}

// It can keep its next reader waiting.
class StickyClock final : public Clock {
 public:
  int64_t UnixMicros() const override {
    if (sticks.exchange(false)) released.wait(false);
    return time.UnixMicros();
  }
  absl::Duration Monotonic() const override { return time.Monotonic(); }

  ManualClock time;
  mutable std::atomic<bool> sticks = false;
  std::atomic<bool> released = false;
};

bool Sleeps(pid_t thread) {
  std::ifstream file("/proc/self/task/" + std::to_string(thread) + "/stat");
  std::string status;
  return std::getline(file, status) && status.find(") S ") != std::string::npos;
}

TEST_F(RespHandlerTest, ClockIsReadAnewAfterAWriteHasWaitedForTheLog) {
  StickyClock clock;
  MemoryNode node(clock, kPrimary);
  node.Run({"SET", "k", "v", "PX", "500"});
  RespHandler::Workspace workspace(node.node());
  RespHandler client(workspace);

  // The next sink after these shares the client's buffer, and reads the clock while it holds that.
  for (size_t buffer = 1; buffer < LogQueue::kAppendBuffers; ++buffer) {
    const LogSink passed(node->log());
  }
  clock.sticks = true;
  std::jthread other_writer([&] {
    LogSink sink(node->log());
    sink.Add({.effect = Effect::kDelete, .key = "absent"});
    sink.Commit();
  });
  EXPECT_TRUE(lab::WaitUntil([&] { return !clock.sticks; }));
  std::atomic<pid_t> waiter = 0;
  std::jthread io_thread([&] {
    waiter = gettid();
    Send(client, "SET other v EX 10\r\nGET k\r\n");
  });
  EXPECT_TRUE(lab::WaitUntil([&] { return Sleeps(waiter); }));
  clock.time.Advance(absl::Seconds(1));
  clock.released = true;
  clock.released.notify_all();
  io_thread.join();

  ASSERT_TRUE(node->log().Flush().ok());
  EXPECT_EQ(client.output(), "+OK\r\n$-1\r\n");
}

TEST_F(RespHandlerTest, WriteIsAnsweredOnlyOnceTheLogHoldsIt) {
  node_.disk().FailWrites();
  Send(client_, "SET k v\r\n");
  Send(other_, "EXISTS unrelated\r\n");
  EXPECT_FALSE(node_->log().Flush().ok());
  EXPECT_EQ(client_.output(), "");
  EXPECT_EQ(other_.output(), ":0\r\n");
  node_.disk().Mend();
  EXPECT_EQ(ReadAll(client_), "+OK\r\n");
}

TEST_F(RespHandlerTest, NothingRunsAfterQuitAProtocolErrorOrHttp) {
  for (const auto& [request, replies] :
       {std::pair{"QUIT\r\n", "+PONG\r\n+OK\r\n"},
        {"*1\r\n\n", "+PONG\r\n-ERR Protocol error: expected '$', got ' '\r\n"},
        {"POST / HTTP/1.1\r\n", ""}}) {
    RespHandler handler(workspace_);
    Send(handler, std::string("PING\r\n") + request + "SET k v\r\n");
    Send(handler, "SET k v\r\n");
    EXPECT_TRUE(handler.finished());
    EXPECT_EQ(ReadAll(handler), replies);
  }
  EXPECT_EQ(node_.Run({"DBSIZE"}), ":0");
}

TEST_F(RespHandlerTest, RequestsWaitWhileRepliesAreUnreadAndThenEachRunsOnce) {
  const std::string value(100'000, 'v');
  node_.Run({"SET", "big", value});
  Send(client_, Repeated("GET big\r\n*2\r\n$4\r\nINCR\r\n$1\r\nn\r\n", 100));
  ASSERT_OK(node_->log().Flush());
  EXPECT_LT(client_.output().size(), 1'300'000);
  EXPECT_FALSE(client_.caught_up());

  std::string expected;
  for (int i = 1; i <= 100; ++i) expected += Bulk(value) + ":" + std::to_string(i) + "\r\n";
  EXPECT_TRUE(ReadAll(client_) == expected);
  EXPECT_TRUE(client_.caught_up());
}

TEST_F(RespHandlerTest, ClientThatNeverReadsIsDroppedAtTheLimit) {
  node_.Run({"SET", "big", std::string(100'000, 'v')});
  for (int round = 0; round < 100 && !client_.finished(); ++round) {
    Send(client_, Repeated("GET big\r\n", 5'000));
    ASSERT_LT(client_.output().size(), 2'400'000);
  }
  EXPECT_TRUE(client_.finished());
  EXPECT_FALSE(client_.has_output());
  EXPECT_EQ(node_->counters().Total(Counter::kReplyBufferDisconnections), 1);
}

TEST_F(RespHandlerTest, RequestThatOutgrowsTheQueryBufferIsRefusedByName) {
  Send(client_, "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n" + Bulk(std::string(6'000'000, 'v')));
  EXPECT_THAT(ReadAll(client_), HasSubstr("client-query-buffer-limit"));
  EXPECT_TRUE(client_.finished());
  Send(other_, "DBSIZE\r\n");
  EXPECT_EQ(ReadAll(other_), ":0\r\n");
}

// A blocking connection to a server of this process.
class LoopbackClient {
 public:
  explicit LoopbackClient(int port) : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    const timeval patience = absl::ToTimeval(lab::kPatience);
    setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    const sockaddr_in address{.sin_family = AF_INET,
                              .sin_port = htons(static_cast<uint16_t>(port)),
                              .sin_addr = {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
              0);
  }

  void Send(const std::string& bytes) {
    EXPECT_EQ(send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), bytes.size());
  }
  void EndInput() { shutdown(socket_.get(), SHUT_WR); }

  // Fewer if the server closes the connection first.
  std::string ReadLines(int count) {
    std::string lines;
    while (count > 0) {
      std::array<char, 16'384> piece{};
      const ssize_t size = recv(socket_.get(), piece.data(), piece.size(), 0);
      EXPECT_GE(size, 0);
      if (size <= 0) break;
      count -= std::count(piece.begin(), piece.begin() + size, '\n');
      lines.append(piece.data(), size);
    }
    return lines;
  }

  std::string Ask(const std::string& request, int reply_lines = 1) {
    Send(request + "\r\n");
    return ReadLines(reply_lines);
  }

 private:
  Descriptor socket_;
};

class RespServerTest : public testing::Test {
 protected:
  absl::StatusOr<Listener> Listen() const { return Listener::Open({"127.0.0.1"}, port_, "port"); }

  std::vector<RespServer::Entrance> PlainEntrance() const {
    std::vector<RespServer::Entrance> entrances;
    entrances.push_back({.listener = ValueOf(Listen())});
    return entrances;
  }

  ManualClock clock_;
  MemoryNode node_{clock_, kPrimary, {"--io-threads", "3"}};
  const lab::PortReservation reservation_ = ValueOf(lab::PortReservation::Create());
  const int port_ = reservation_.port();
  const std::unique_ptr<RespServer> server_ =
      ValueOf(RespServer::Start(node_.node(), PlainEntrance()));
};

TEST_F(RespServerTest, ClientsOnSeveralThreadsLoseNoWriteAndSeeNoHalfOfOne) {
  const auto work = [this](const std::string& name) {
    LoopbackClient client(port_);
    const std::string writes =
        Repeated("INCR counter\r\n", 20) + "MSET a " + name + " b " + name + "\r\n";
    for (int round = 0; round < 100; ++round) {
      client.Send(writes);
      ASSERT_THAT(client.ReadLines(21), testing::EndsWith("+OK\r\n"));
      const std::string both = client.Ask("MGET a b", 5);
      ASSERT_EQ(both, "*2\r\n" + Repeated(both.substr(4, 7), 2));
      if (round % 20 != 0) continue;
      ASSERT_EQ(client.Ask("CONFIG SET hz " + name), "+OK\r\n");
      ASSERT_THAT(node_->store().Stats().total.keys, 3);
      ASSERT_THAT(NodeClient(node_.node()).Run({"INFO"}), HasSubstr("role:master"));
    }
  };
  {
    std::vector<std::jthread> clients;
    for (const char* name : {"1", "2", "3", "4"}) clients.emplace_back(work, name);
  }
  EXPECT_EQ(LoopbackClient(port_).Ask("GET counter", 2), Bulk("8000"));
  EXPECT_TRUE(node_->log().HasCommitted(4 * 100 * 22));
  EXPECT_TRUE(lab::WaitUntil([&] { return node_->port().connected_clients == 0; }));
}

TEST_F(RespServerTest, ThreadsExpireKeysThatNoOneTouchesAndFlushTheDels) {
  LoopbackClient client(port_);
  for (int i = 0; i < 200; ++i) {
    ASSERT_EQ(client.Ask("SET " + std::to_string(i) + " v PX 5"), "+OK\r\n");
  }
  // The clock keeps moving, since a thread may be about to begin a wait by it.
  EXPECT_TRUE(lab::WaitUntil([&] {
    clock_.Advance(absl::Seconds(1));
    return node_->log().files().end().sequence == 400;
  }));
  EXPECT_EQ(node_->store().Stats().counters.expired_actively, 200);
}

TEST_F(RespServerTest, ClientThatSendsAllAndThenReadsGetsEveryReplyWhileOthersAreServed) {
  const std::string value(200'000, 'v');
  node_.Run({"SET", "big", value});
  LoopbackClient slow(port_);
  slow.Send(Repeated("GET big\r\n", 100));
  slow.EndInput();
  for (int thread = 0; thread < 3; ++thread) {
    EXPECT_EQ(LoopbackClient(port_).Ask("PING"), "+PONG\r\n");
  }
  EXPECT_TRUE(slow.ReadLines(INT32_MAX) == Repeated(Bulk(value), 100));
}

TEST_F(RespServerTest, WriterIsAnsweredOnceTheDiskWorksAgain) {
  node_.disk().FailWrites();
  LoopbackClient writer(port_);
  writer.Send("SET k v\r\n");
  ASSERT_TRUE(lab::WaitUntil([&] { return node_->log().failing(); }));
  EXPECT_THAT(LoopbackClient(port_).Ask("SET k other"), StartsWith("-MISCONF"));
  node_.disk().Mend();
  EXPECT_EQ(writer.ReadLines(1), "+OK\r\n");
}

TEST_F(RespServerTest, ClientBeyondMaxclientsIsToldSoUntilAnotherLeaves) {
  LoopbackClient first(port_);
  ASSERT_EQ(first.Ask("CONFIG SET maxclients 1"), "+OK\r\n");
  EXPECT_EQ(LoopbackClient(port_).ReadLines(2), "-ERR max number of clients reached\r\n");
  EXPECT_EQ(first.Ask("*x", 2), "-ERR Protocol error: invalid multibulk length\r\n");
  EXPECT_EQ(LoopbackClient(port_).Ask("PING"), "+PONG\r\n");
}

TEST_F(RespServerTest, PortThatIsInUseIsRefusedByName) {
  EXPECT_THAT(Listen().status(), IsError(absl::StatusCode::kAlreadyExists,
                                         "127.0.0.1:" + std::to_string(port_) + " (port)"));
}

}  // namespace
}  // namespace lapse
