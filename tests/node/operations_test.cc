// CacheService's requests, without gRPC around them.

#include "node/grpc/operations/operations.h"

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "node/commands/all_commands.h"
#include "tests/support/manual_clock.h"
#include "tests/support/memory_link.h"
#include "tests/support/memory_node.h"
#include "tests/support/statuses.h"

namespace lapse {
namespace {

using absl::StatusCode;

// Each of `operations` is an Operation in Protobuf's text format.
v1::BatchRequest BatchOf(const Words& operations) {
  v1::BatchRequest request;
  for (const std::string& text : operations) {
    LAPSE_CHECK(google::protobuf::TextFormat::ParseFromString(text, request.add_operations()));
  }
  return request;
}

absl::Status ErrorOf(const v1::Result& result) {
  return {static_cast<StatusCode>(result.error().code()), result.error().message()};
}

v1::BatchResponse Decode(EncodedResults& encoded) {
  const size_t bytes = encoded.GetCachedSize();
  const std::string wire = encoded.EncodeHeader().append(encoded.TakeResults().view());
  v1::BatchResponse response;
  EXPECT_TRUE(response.ParseFromString(wire));
  EXPECT_EQ(wire.size(), bytes);
  return response;
}

class OperationsTest : public testing::Test {
 protected:
  template <typename Request, typename Response>
  absl::Status Handle(const Request& request, Response& response) {
    return operations_.Handle(request, response, session_);
  }
  absl::Status Handle(const v1::BatchRequest& request, v1::BatchResponse& response) {
    EncodedResults encoded;
    LAPSE_RETURN_IF_ERROR(Handle(request, encoded));
    response = Decode(encoded);
    return absl::OkStatus();
  }

  static v1::Result RunOn(Operations& operations, const std::string& operation) {
    EncodedResults response;
    Session session;
    LAPSE_CHECK(operations.Handle(BatchOf({operation}), response, session).ok());
    return Decode(response).results(0);
  }
  v1::Result Run(const std::string& operation) { return RunOn(operations_, operation); }

  // Operations, each with its Result.
  void ExpectResults(const std::vector<std::pair<std::string, std::string>>& steps) {
    for (const auto& [operation, result] : steps) {
      EXPECT_EQ(Run(operation).ShortDebugString(), result) << operation;
    }
  }

  ManualClock clock_;
  MemoryNode node_{
      clock_, kPrimary, {"--grpc-max-message-size", "2mb", "--proto-max-bulk-len", "1mb"}};
  Operations operations_{node_.node(), AllCommands()};
  Session session_;
};

TEST_F(OperationsTest, GetTellsAnEmptyValueFromAMissingKey) {
  ExpectResults({
      {R"(set { key: "\000" value: "\377" database: 3 })", "set { applied: true }"},
      {R"(get { key: "\000" database: 3 })", R"(get { value: "\377" })"},
      {R"(get { key: "\000" })", "get { }"},
      {"set { }", "set { applied: true }"},
      {"get { }", R"(get { value: "" })"},
  });
}

TEST_F(OperationsTest, ConditionsDecideWhetherSetAndDeleteApply) {
  ExpectResults({
      {"set { value: 'a' if_present: true }", "set { }"},
      {"set { value: 'a' if_equal: '' }", "set { }"},
      {"set { value: 'a' if_absent: true }", "set { applied: true }"},
      {"set { value: 'b' if_absent: true }", "set { }"},
      {"set { value: 'b' if_equal: 'x' }", "set { }"},
      {"set { value: 'b' if_equal: 'a' }", "set { applied: true }"},
      {"delete { if_equal: '' }", "delete { }"},
      {"delete { if_equal: 'b' }", "delete { deleted: true }"},
      {"delete { }", "delete { }"},
  });
}

TEST_F(OperationsTest, TimesAreRoundedUpToMillisecondsAndOneThatIsPastRemovesTheKey) {
  const std::string in_a_minute = std::to_string(ManualClock::kStartMs / 1000 + 60);
  ExpectResults({
      {"set { ttl { nanos: 1 } }", "set { applied: true }"},
      {"set { keep_ttl: true }", "set { applied: true }"},
      {"ttl { }", "ttl { found: true ttl { nanos: 1000000 } }"},
      {"set { deadline { seconds: " + in_a_minute + " } }", "set { applied: true }"},
      {"ttl { }", "ttl { found: true ttl { seconds: 60 } }"},
      {"persist { }", "persist { applied: true }"},
      {"persist { }", "persist { }"},
      {"ttl { }", "ttl { found: true }"},
      {"command { arguments: ['pexpireat', '', '9223372036854775807'] }",
       "command { value { integer: 1 } }"},
      {"ttl { }", "ttl { found: true ttl { seconds: 315576000000 } }"},
      {"set { deadline { seconds: -5 } }", "set { applied: true }"},
      {"ttl { }", "ttl { }"},
      {"set { }", "set { applied: true }"},
      {"expire { ttl { } }", "expire { applied: true }"},
      {"get { }", "get { }"},
  });
}

TEST_F(OperationsTest, ExpireHonoursEachCondition) {
  Run("set { }");
  const auto expire = [](const std::string& seconds, const std::string& condition) {
    return "expire { ttl { seconds: " + seconds + " } condition: EXPIRE_CONDITION_IF_" + condition +
           " }";
  };
  ExpectResults({
      {expire("10", "HAS_DEADLINE"), "expire { }"},
      {expire("10", "LATER"), "expire { }"},
      {expire("10", "NO_DEADLINE"), "expire { applied: true }"},
      {expire("20", "NO_DEADLINE"), "expire { }"},
      {expire("20", "EARLIER"), "expire { }"},
      {expire("20", "LATER"), "expire { applied: true }"},
      {expire("15", "EARLIER"), "expire { applied: true }"},
      {expire("30", "HAS_DEADLINE"), "expire { applied: true }"},
  });
}

TEST_F(OperationsTest, IncrementAddsOneUnlessItIsGivenADelta) {
  ExpectResults({
      {"increment { }", "increment { value: 1 }"},
      {"increment { delta: 0 }", "increment { value: 1 }"},
      {"increment { delta: -9223372036854775808 }", "increment { value: -9223372036854775807 }"},
  });
}

TEST_F(OperationsTest, CommandRepliesKeepTheirShapes) {
  ExpectResults({
      {"command { arguments: ['SET', 'k', 'v'] }", R"(command { value { status: "OK" } })"},
      {"command { arguments: ['MGET', 'x', 'k'] }",
       R"(command { value { array { values { } values { bulk: "v" } } } })"},
      {"command { arguments: ['CONFIG', 'GET', 'hz'] }",
       R"(command { value { map { values { bulk: "hz" } values { bulk: "10" } } } })"},
      {"command { arguments: ['SCAN', '0'] database: 1 }",
       R"(command { value { array { values { bulk: "0" } values { array { } } } } })"},
  });
}

TEST_F(OperationsTest, ScanPagesThroughEachMatchingKeyOnce) {
  Words expected;
  for (int i = 0; i < 300; ++i) {
    node_.Run({"MSET", expected.emplace_back("a" + std::to_string(i)), "", std::to_string(i), ""});
  }
  v1::ScanRequest request;
  request.set_pattern("a*");
  Words found;
  do {
    v1::ScanResponse page;
    ASSERT_OK(Handle(request, page));
    EXPECT_LT(page.keys_size(), 150);
    found.insert(found.end(), page.keys().begin(), page.keys().end());
    request.set_cursor(page.cursor());
  } while (request.cursor() != 0);
  EXPECT_THAT(found, testing::UnorderedElementsAreArray(expected));
}

TEST_F(OperationsTest, BadOperationChangesNothingAndDoesNotStopItsBatch) {
  node_.Run({"SET", "", "text"});
  const std::vector<std::pair<std::string, const char*>> cases = {
      {"", "the operation is empty"},
      {"get { database: 16 }", "DB index is out of range"},
      {"set { ttl { } }", "invalid expire time"},
      {"set { ttl { seconds: -1 } }", "invalid expire time"},
      {"set { ttl { seconds: 9223372036854775807 } }", "out of a Duration's range"},
      {"set { deadline { nanos: 1000000000 } }", "out of a Timestamp's range"},
      {"expire { }", "needs a ttl or a deadline"},
      {"expire { ttl { } condition: 99 }", "unknown condition 99"},
      {"increment { }", "not an integer"},
      {"command { }", "the command has no name"},
      {"command { arguments: ['select', '1'] }", "set `database` instead"},
      {R"(command { arguments: '\377\n' })", R"(unknown command '\xff\n')"},
  };
  for (const auto& [operation, error] : cases) {
    v1::BatchResponse response;
    ASSERT_OK(Handle(BatchOf({operation, "get { }"}), response));
    EXPECT_THAT(ErrorOf(response.results(0)), IsError(StatusCode::kInvalidArgument, error));
    EXPECT_EQ(response.results(1).get().value(), "text");
  }
  EXPECT_EQ(node_->log().last_sequence(), 1);
}

TEST_F(OperationsTest, StateOfTheNodeShowsInTheStatusCode) {
  MemoryNode replica(clock_, kReplica);
  Operations on_replica(replica.node(), AllCommands());
  EXPECT_THAT(ErrorOf(RunOn(on_replica, "set { }")),
              IsError(StatusCode::kFailedPrecondition, "READONLY"));
  MemoryLink link(node_, replica);
  ASSERT_OK(link.Connect());
  ASSERT_OK(link.Deliver());
  EXPECT_THAT(ErrorOf(RunOn(on_replica, "get { }")), IsError(StatusCode::kUnavailable, "LOADING"));

  node_.disk().FailWrites();
  node_.Run({"SET", "key", "1"});
  EXPECT_THAT(ErrorOf(Run("set { }")), IsError(StatusCode::kUnavailable, "MISCONF"));
}

TEST_F(OperationsTest, ResultInABatchKeepsNothingOfTheOneBefore) {
  const std::vector<std::pair<std::string, std::string>> steps{
      {"set { value: 'longer than a string holds in place' }", "set { applied: true }"},
      {"set { value: 'b' if_absent: true }", "set { }"},
      {"get { }", R"(get { value: "longer than a string holds in place" })"},
      {"get { key: 'missing' }", "get { }"},
      {"set { value: 'b' }", "set { applied: true }"},
      {"get { }", R"(get { value: "b" })"},
      {"get { database: 99 }", R"(error { code: 3 message: "ERR DB index is out of range" })"},
      {"get { }", R"(get { value: "b" })"},
      {"", R"(error { code: 3 message: "the operation is empty" })"},
      {"atomic { operations { delete { } } }", "atomic { results { delete { deleted: true } } }"},
      {"atomic { operations { delete { } } }", "atomic { results { delete { } } }"},
  };
  Words operations;
  for (const auto& step : steps) operations.push_back(step.first);
  v1::BatchResponse response;
  ASSERT_OK(Handle(BatchOf(operations), response));
  ASSERT_EQ(response.results_size(), steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    EXPECT_EQ(response.results(i).ShortDebugString(), steps[i].second) << i;
  }
}

TEST_F(OperationsTest, EmptyBatchIsAnsweredWithAHeaderAlone) {
  v1::BatchResponse response;
  ASSERT_OK(Handle(BatchOf({}), response));
  EXPECT_TRUE(response.has_header());
  EXPECT_EQ(response.results_size(), 0);
}

TEST_F(OperationsTest, EncodingALargeResultDoesNotMakeTheNextCommandSlow) {
  // Each byte encoded takes a microsecond.
  struct EncodingClock final : Clock {
    int64_t UnixMicros() const override { return ManualClock::kStartMs * 1000; }
    absl::Duration Monotonic() const override { return absl::Microseconds(results.ByteSizeLong()); }
    EncodedResults results;
  } clock;
  MemoryNode node(clock, kPrimary, {"--slowlog-log-slower-than", "500"});
  Operations operations(node.node(), AllCommands());
  v1::BatchRequest request = BatchOf({"set { }", "get { }", "get { key: 'next' }"});
  request.mutable_operations(0)->mutable_set()->set_value(std::string(100'000, 'v'));
  ASSERT_OK(operations.Handle(request, clock.results, session_));
  EXPECT_EQ(RunOn(operations, "command { arguments: ['SLOWLOG', 'LEN'] }").ShortDebugString(),
            "command { value { integer: 0 } }");
}

TEST_F(OperationsTest, ResponseSaysWhereTheNodeIsAndWhichWriteItWaitsFor) {
  v1::BatchResponse response;
  ASSERT_OK(Handle(BatchOf({"set { }", "set { key: 'b' }", "get { }"}), response));
  EXPECT_EQ(response.header().role(), v1::ROLE_PRIMARY);
  EXPECT_EQ(response.header().position().sequence(), 2);
  EXPECT_EQ(session_.barrier.written_sequence, 2);
  session_ = {};
  ASSERT_OK(Handle(BatchOf({"get { }"}), response));
  EXPECT_EQ(session_.barrier.written_sequence, 0);
}

TEST_F(OperationsTest, ValueThatWouldNotFitFailsAloneAndIsNotConsumed) {
  node_.Run({"SET", "big", std::string(900'000, 'v')});
  const std::string get = "get { key: 'big' }";
  v1::BatchResponse response;
  ASSERT_OK(Handle(BatchOf({get, get, "command { arguments: ['GETDEL', 'big'] }", "increment { }"}),
                   response));
  EXPECT_EQ(response.results(1).get().value().size(), 900'000);
  EXPECT_THAT(ErrorOf(response.results(2)),
              IsError(StatusCode::kResourceExhausted, "grpc-max-message-size"));
  EXPECT_EQ(response.results(3).increment().value(), 1);
  EXPECT_EQ(node_.Run({"EXISTS", "big"}), ":1");
}

TEST_F(OperationsTest, RequestPastALimitIsRefusedBeforeItChangesAnything) {
  v1::SetRequest set;
  set.set_value(std::string((1 << 20) + 1, 'v'));
  v1::SetResponse set_response;
  EXPECT_THAT(Handle(set, set_response),
              IsError(StatusCode::kResourceExhausted, "proto-max-bulk-len"));

  v1::PipelineRequest many;
  for (int i = 0; i < 100'000; ++i) many.add_operations()->mutable_increment();
  EncodedResults response;
  EXPECT_THAT(Handle(many, response),
              IsError(StatusCode::kResourceExhausted, "grpc-max-message-size"));
  EXPECT_EQ(node_->log().last_sequence(), 0);
}

// To fail the whole call instead would hide which of its writes were made.
TEST_F(OperationsTest, BatchThatFillsItsResponseStillReportsEachResult) {
  node_.Run({"SET", "big", std::string(10'000, 'v')});
  Words operations(1'000, "get { key: 'big' }");
  operations.emplace_back("increment { }");
  v1::BatchResponse response;
  ASSERT_OK(Handle(BatchOf(operations), response));
  EXPECT_EQ(response.results(0).get().value().size(), 10'000);
  EXPECT_THAT(ErrorOf(response.results(999)), IsError(StatusCode::kResourceExhausted));
  EXPECT_EQ(response.results(1'000).increment().value(), 1);
}

}  // namespace
}  // namespace lapse
