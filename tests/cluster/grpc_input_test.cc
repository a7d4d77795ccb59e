// What a gRPC client can send that the SDK never would.
#include <google/protobuf/text_format.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <sys/resource.h>

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "lapse/v1/cache.pb.h"
#include "lapse/v1/replication.pb.h"
#include "tests/cluster/test_node.h"

namespace lapse::cluster {
namespace {

using ::testing::HasSubstr;

template <typename Message>
std::string Bytes(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message.SerializeAsString();
}

// A connection of its own.
std::shared_ptr<grpc::Channel> Connect(const TestNode& node) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Or the client's library would read ahead, however little the test reads.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  return grpc::CreateCustomChannel(node->address(), grpc::InsecureChannelCredentials(), arguments);
}

// A blocking call of any method, whose messages are bytes.
class RawCall {
 public:
  RawCall(const TestNode& node, const std::string& method)
      : RawCall(Connect(node), "/lapse.v1." + method) {}

  RawCall(const std::shared_ptr<grpc::Channel>& channel, const std::string& path) {
    grpc::GenericStub stub(channel);
    context_.set_deadline(absl::ToChronoTime(absl::Now() + lab::kPatience));
    stream_ = stub.PrepareCall(&context_, path, &queue_);
    stream_->StartCall(this);
    Await();
  }

  void Write(const std::string& message) {
    const grpc::Slice slice(message);
    stream_->Write(grpc::ByteBuffer(&slice, 1), this);
    Await();
  }

  std::optional<std::string> Read() {
    grpc::ByteBuffer message;
    stream_->Read(&message, this);
    grpc::Slice slice;
    if (!Await() || !message.DumpToSingleSlice(&slice).ok()) return std::nullopt;
    return std::string(slice.begin(), slice.end());
  }

  // Ends the requests, and skips the responses that are left.
  grpc::Status Finish() {
    stream_->WritesDone(this);
    Await();
    while (Read()) {
    }
    grpc::Status status;
    stream_->Finish(&status, this);
    Await();
    return status;
  }

 private:
  bool Await() {
    void* tag = nullptr;
    bool ok = false;
    return queue_.Next(&tag, &ok) && ok;
  }

  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
};

// An HTTP/2 frame of up to 255 bytes.
std::string Frame(char type, char flags, char stream, const std::string& payload) {
  return std::string{0, 0, static_cast<char>(payload.size()), type, flags, 0, 0, 0, stream} +
         payload;
}

// A connection's bytes up to the first one of a Set whose length is `high_byte` times 16 MiB.
std::string StartOfSet(char high_byte) {
  std::string headers;
  for (const std::string text :
       {":method", "POST", ":scheme", "http", ":authority", "node", ":path",
        "/lapse.v1.CacheService/Set", "te", "trailers", "content-type", "application/grpc"}) {
    const bool is_name = text[0] == ':' || text == "te" || text == "content-type";
    headers += std::string(is_name ? 1 : 0, '\0') + static_cast<char>(text.size()) + text;
  }
  constexpr char kData = 0;
  constexpr char kHeaders = 1;
  constexpr char kSettings = 4;
  constexpr char kEndOfHeaders = 4;
  return "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + Frame(kSettings, 0, 0, "") +
         Frame(kHeaders, kEndOfHeaders, 1, headers) +
         Frame(kData, 0, 1, {0, high_byte, 0, 0, 0, 0});
}

// Whatever a test sends, a key and the connections from before it must be unharmed.
class GrpcInputTest : public testing::Test {
 protected:
  void SetUp() override { node_.Do("SET bystander unharmed"); }
  void TearDown() override {
    EXPECT_EQ(node_.Ask("GET bystander"), "$unharmed");
    EXPECT_EQ(node_.Ask("TTL bystander"), ":-1");
    EXPECT_EQ(Must(node_->client().Get("bystander")), "unharmed");
  }

  grpc::Status Call(const std::string& method, const std::string& request) const {
    RawCall call(node_, method);
    call.Write(request);
    return call.Finish();
  }

  TestNode node_{{"--grpc-max-message-size", "2mb", "--proto-max-bulk-len", "1mb"}};
};

TEST_F(GrpcInputTest, WrongOrOversizedRequestIsNamed) {
  const auto set = [](const std::string& text) {
    return Bytes<v1::SetRequest>("key: 'bystander' " + text);
  };
  const auto expire = [](const std::string& text) {
    return Bytes<v1::ExpireRequest>("key: 'bystander' " + text);
  };
  const auto command = Bytes<v1::CommandRequest>;
  const auto follow = Bytes<v1::FollowRequest>;
  const auto value = [](size_t size) { return "value: '" + std::string(size, 'x') + "'"; };
  const std::string oversized = set(value(3 * kMiB));
  std::string empty_operations;
  for (int i = 0; i < 500'000; ++i) empty_operations += {'\x0A', 0};
  constexpr grpc::StatusCode kInvalid = grpc::INVALID_ARGUMENT;
  constexpr grpc::StatusCode kExhausted = grpc::RESOURCE_EXHAUSTED;
  const struct {
    const char* method;
    std::string request;
    grpc::StatusCode code;
    const char* cause;
  } cases[] = {
      {"CacheService/NoSuch", "", grpc::UNIMPLEMENTED, ""},
      {"CacheService/Set", set("database: 16"), kInvalid, "DB index"},
      {"CacheService/Set", set("database: 4294967295"), kInvalid, "DB index"},
      {"CacheService/Set", set("ttl {}"), kInvalid, "invalid expire time"},
      {"CacheService/Set", set("ttl { seconds: 9223372036854775807 }"), kInvalid, "ttl"},
      {"CacheService/Set", set("ttl { nanos: 2000000000 }"), kInvalid, "ttl"},
      {"CacheService/Set", set("deadline { seconds: 18446744073709552 }"), kInvalid, "deadline"},
      {"CacheService/Expire", expire(""), kInvalid, "needs a ttl or a deadline"},
      {"CacheService/Expire", expire("ttl {} condition: 99"), kInvalid, "unknown condition"},
      {"CacheService/Expire", expire("ttl { seconds: -9223372036854775808 }"), kInvalid, "ttl"},
      {"CacheService/Command", command(""), kInvalid, "no name"},
      {"CacheService/Command", command(R"(arguments: '\xff\n')"), kInvalid, "unknown command"},
      {"CacheService/Command", command("arguments: ['select', '1']"), kInvalid, "`database`"},
      {"CacheService/Set", set(value(kMiB + 1)), kExhausted, "proto-max-bulk-len"},
      {"CacheService/Set", oversized, kExhausted, "larger than max"},
      {"CacheService/Pipeline", oversized, kExhausted, "larger than max"},
      {"CacheService/Batch", empty_operations, kExhausted, "grpc-max-message-size"},
      {"CacheService/Pipeline", empty_operations, kExhausted, "grpc-max-message-size"},
      {"ReplicationService/Follow", follow("probe {}"), kInvalid, "Hello"},
      {"ReplicationService/Follow", follow("hello {}"), grpc::FAILED_PRECONDITION, "version"},
  };
  for (const auto& [method, request, code, cause] : cases) {
    const grpc::Status status = Call(method, request);
    EXPECT_EQ(status.error_code(), code) << method << ": " << status.error_message();
    EXPECT_THAT(status.error_message(), HasSubstr(cause)) << method;
  }
}

TEST_F(GrpcInputTest, BytesThatAreNoMessageFailTheirCall) {
  for (const char* method : {"CacheService/Set", "CacheService/Batch", "CacheService/Pipeline",
                             "AdminService/SetOptions", "ReplicationService/Follow"}) {
    // A field of 2 GiB, in a message of a few bytes.
    const grpc::Status status = Call(method, "\x0A\xFF\xFF\xFF\xFF\x07x");
    EXPECT_THAT(status.error_code(), testing::AnyOf(grpc::INTERNAL, grpc::INVALID_ARGUMENT))
        << method << ": " << status.error_message();
  }
}

TEST_F(GrpcInputTest, ErrorsThatQuoteAnyBytesLeaveABatchsResponseReadable) {
  RawCall call(node_, "CacheService/Batch");
  call.Write(Bytes<v1::BatchRequest>(R"(
      operations {}
      operations { command { arguments: '\xff\x00' } }
      operations { command { arguments: ['config', 'set', '\xc3', '\xff'] } }
      operations { get { key: 'bystander' database: 4294967295 } }
      operations { get { key: 'bystander' } })"));
  v1::BatchResponse response;
  ASSERT_TRUE(response.ParseFromString(call.Read().value_or("")));
  ASSERT_EQ(response.results_size(), 5);
  for (int i = 0; i < 4; ++i) EXPECT_EQ(response.results(i).error().code(), grpc::INVALID_ARGUMENT);
  EXPECT_EQ(response.results(4).get().value(), "unharmed");
}

TEST_F(GrpcInputTest, SmallBatchCannotAskForAnUnboundedResponse) {
  node_.Do("SETRANGE k 1000000 x");
  const int64_t before = node_.MemoryBytes();
  for (const std::string operation :
       {"get { key: 'k' }", "command { arguments: ['getrange', 'k', '0', '-1'] }",
        "command { arguments: ['getex', 'k'] }", "command { arguments: ['mget', 'k'] }",
        "command { arguments: ['set', 'k', '', 'nx', 'get'] }"}) {
    std::string request;
    for (int i = 0; i < 300; ++i) request += "operations { " + operation + " }";
    RawCall call(node_, "CacheService/Batch");
    call.Write(Bytes<v1::BatchRequest>(request));
    v1::BatchResponse response;
    ASSERT_TRUE(response.ParseFromString(call.Read().value_or("")));
    ASSERT_EQ(response.results_size(), 300) << operation;
    EXPECT_FALSE(response.results(0).has_error()) << operation;
    EXPECT_EQ(response.results(299).error().code(), grpc::RESOURCE_EXHAUSTED) << operation;
  }
  EXPECT_TRUE(GrewLessThan(node_, before, 64 * kMiB));
}

TEST_F(GrpcInputTest, PipelineThatIsNotReadHoldsLittleAndGoesOnWhenItIs) {
  node_.Do("SETRANGE k 1000000 x");
  const int64_t before = node_.MemoryBytes();
  RawCall call(node_, "CacheService/Pipeline");
  const std::string request = Bytes<v1::PipelineRequest>(
      "operations { increment { key: 'n' } } operations { get { key: 'k' } }");
  for (int i = 0; i < 200; ++i) call.Write(request);
  AWAIT(node_.Ask("GET n") != "nil");
  for (int i = 0; i < 200; ++i) Must(node_->client().Get("n"));
  EXPECT_NE(node_.Ask("GET n"), "$200");
  EXPECT_TRUE(call.Finish().ok());
  EXPECT_EQ(node_.Ask("GET n"), "$200");
  EXPECT_TRUE(GrewLessThan(node_, before, 64 * kMiB));
}

TEST_F(GrpcInputTest, ConnectionThatDoesNotReadIsRefusedUntilItDoesAndOthersAreServed) {
  node_.Do("CONFIG SET client-reply-buffer-limit 4mb");
  node_.Do("SETRANGE k 1000000 x");
  const int64_t before = node_.MemoryBytes();
  const auto channel = Connect(node_);
  const auto increment = [&] {
    RawCall call(channel, "/lapse.v1.CacheService/Increment");
    call.Write(Bytes<v1::IncrementRequest>("key: 'n'"));
    return call.Finish();
  };
  const std::pair<std::string, std::string> reads[] = {
      {"Get", Bytes<v1::GetRequest>("key: 'k'")},
      {"Pipeline", Bytes<v1::PipelineRequest>("operations { get { key: 'k' } }")}};
  for (const auto& [method, request] : reads) {
    std::list<RawCall> unread;
    for (int i = 0; i < 200; ++i) {
      unread.emplace_back(channel, "/lapse.v1.CacheService/" + method).Write(request);
    }
    AWAIT(!increment().ok());
    const std::string count = node_.Ask("GET n");
    const grpc::Status refusal = increment();
    EXPECT_EQ(refusal.error_code(), grpc::RESOURCE_EXHAUSTED);
    EXPECT_THAT(refusal.error_message(), HasSubstr("client-reply-buffer-limit"));
    EXPECT_EQ(node_.Ask("GET n"), count);
    EXPECT_TRUE(Must(node_->client().Get("k")).has_value());
    EXPECT_TRUE(GrewLessThan(node_, before, 64 * kMiB));

    for (RawCall& call : unread) call.Finish();
    AWAIT(increment().ok());
  }
}

TEST_F(GrpcInputTest, CallsPastAConnectionsLimitWaitTheirTurn) {
  struct Get {
    grpc::ClientContext context;
    grpc::ByteBuffer response;
    grpc::Status status;
  };
  grpc::GenericStub stub(Connect(node_));
  grpc::CompletionQueue queue;
  const grpc::Slice slice(Bytes<v1::GetRequest>("key: 'bystander'"));
  std::list<Get> gets(5000);
  for (Get& get : gets) {
    const auto call =
        stub.PrepareUnaryCall(&get.context, "/lapse.v1.CacheService/Get", {&slice, 1}, &queue);
    call->StartCall();
    call->Finish(&get.response, &get.status, &get);
  }
  for (size_t i = 0; i < gets.size(); ++i) {
    void* tag = nullptr;
    bool ok = false;
    ASSERT_TRUE(queue.Next(&tag, &ok));
  }
  for (const Get& get : gets) ASSERT_TRUE(get.status.ok()) << get.status.error_message();
}

TEST_F(GrpcInputTest, HealthWatchPastTheLimitIsRefusedUntilAnotherEnds) {
  const auto channel = Connect(node_);
  std::list<RawCall> watches;
  const auto watch = [&] {
    watches.emplace_back(channel, "/grpc.health.v1.Health/Watch").Write("");
    return watches.back().Read().has_value();
  };
  for (int i = 0; i < 128; ++i) ASSERT_TRUE(watch());
  ASSERT_FALSE(watch());
  EXPECT_THAT(watches.back().Finish().error_message(), HasSubstr("128 health watches"));
  EXPECT_TRUE(node_->admin().Status().ok());
  watches.pop_front();
  AWAIT(watch());
}

TEST_F(GrpcInputTest, DeclaredLengthAllocatesNothing) {
  const int64_t before = node_.MemoryBytes("VmSize");
  std::list<RespClient> clients;
  for (int i = 0; i < 16; ++i) clients.emplace_back(node_->grpc_port()).Send(StartOfSet(0x7F));
  for (int i = 0; i < 200; ++i) Must(node_->client().Get("bystander"));
  EXPECT_LT(node_.MemoryBytes("VmSize") - before, 1024 * kMiB);
}

TEST_F(GrpcInputTest, FullPortKeepsItsReplicaAndTakesANewOneOnceThereIsRoom) {
  const TestNode early(node_->ReplicaFlags());
  node_.Do("CONFIG SET maxclients 10");
  std::list<RespClient> idle;
  for (int i = 0; i < 20; ++i) idle.emplace_back(node_->grpc_port());
  AWAIT(node_.Number("rejected_connections") > 10);
  EXPECT_EQ(idle.back().Read().text, "closed");
  const std::string output = node_.Output();
  EXPECT_THAT(output, HasSubstr("maxclients is reached"));
  EXPECT_EQ(output.find("Refusing"), output.rfind("Refusing"));
  EXPECT_EQ(RespClient(node_->port()).Ask("SET k v"), "+OK");
  CatchUp(early, node_);

  TestNode late{TestNode::NotStarted{}};
  const int64_t rejected = node_.Number("rejected_connections");
  late.Launch(node_->ReplicaFlags());
  AWAIT(node_.Number("rejected_connections") > rejected);
  idle.clear();
  AWAIT(late.Ask("GET k") == "$v");
}

TEST_F(GrpcInputTest, ConnectionsOnEitherPortLeaveDescriptorsForTheLog) {
  Must(node_->client().Get("bystander"));
  const rlimit limit{.rlim_cur = 200, .rlim_max = 200};
  ASSERT_EQ(prlimit(node_->process().pid(), RLIMIT_NOFILE, &limit, nullptr), 0);
  std::list<RespClient> idle;
  for (int i = 0; i < 220; ++i) idle.emplace_back(node_->grpc_port());
  EXPECT_EQ(idle.back().Read().text, "closed");
  EXPECT_THAT(node_.Output(), HasSubstr("ulimit -n is too low for maxclients"));
  EXPECT_EQ(RespClient(node_->port()).Ask("PING"), "+PONG");

  for (int i = 0; i < 220; ++i) idle.emplace_back(node_->port());
  EXPECT_EQ(idle.back().Read().text, "-ERR max number of clients reached");
  EXPECT_EQ(node_.Ask("SAVE"), "+OK");
}

TEST_F(GrpcInputTest, OtherProtocolsAreHungUpOn) {
  for (const std::string& bytes :
       {Encode({"DEL", "bystander"}), Noise(100'000), std::string("GET / HTTP/1.1\r\n\r\n")}) {
    RespClient client(node_->grpc_port());
    client.Send(bytes);
    EXPECT_EQ(client.Read().text, "closed");
  }
}

TEST_F(GrpcInputTest, FollowerThatLiesOrSaysNothingHarmsNeitherStatusNorExit) {
  const RawCall silent(node_, "ReplicationService/Follow");
  RawCall liar(node_, "ReplicationService/Follow");
  const sdk::Position position = node_.Status().position;
  liar.Write(Bytes<v1::FollowRequest>(
      absl::StrCat("hello { format_version: 2 feature_level: 4 databases: 16 "
                   "received { epoch_number: 1 epoch_id: ",
                   position.epoch_id, " sequence: ", UINT64_MAX, " } }")));
  v1::FollowResponse response;
  ASSERT_TRUE(response.ParseFromString(liar.Read().value_or("")));
  EXPECT_TRUE(response.start().full_sync());
  liar.Write(Bytes<v1::FollowRequest>(absl::StrCat("probe { applied_sequence: ", UINT64_MAX, "}")));
  AWAIT(node_.Info("slave0").find("state=online") != std::string::npos);
  EXPECT_EQ(node_.Status().replicas.size(), 1);
  node_.Restart();
}

}  // namespace
}  // namespace lapse::cluster
