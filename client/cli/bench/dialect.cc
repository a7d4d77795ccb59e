#include "client/cli/bench/dialect.h"

#include "absl/strings/str_cat.h"
#include "client/cli/redis/redis_command.h"
#include "common/text.h"

namespace lapse::cli::bench {
namespace {

constexpr std::string_view kLineEnd = "\r\n";
constexpr size_t kLongestReplyLine = 4096;

std::vector<Greeting> RespGreetings(const RedisEndpoint& endpoint, uint32_t database) {
  std::vector<Greeting> greetings;
  if (!endpoint.user.empty()) {
    greetings.push_back({Encode({"AUTH", endpoint.user, endpoint.password}), "+OK"});
  } else if (!endpoint.password.empty()) {
    greetings.push_back({Encode({"AUTH", endpoint.password}), "+OK"});
  }
  greetings.push_back({Encode({"PING"}), "+PONG"});
  if (database != 0) greetings.push_back({Encode({"SELECT", absl::StrCat(database)}), "+OK"});
  return greetings;
}

std::string FormatResp(const std::string& key, const std::optional<std::string>& value,
                       std::optional<absl::Duration> ttl) {
  if (!value.has_value()) return Encode({"GET", key});
  if (!ttl.has_value()) return Encode({"SET", key, *value});
  return Encode({"SET", key, *value, "PX", absl::StrCat(absl::ToInt64Milliseconds(*ttl))});
}

std::vector<Greeting> MemcachedGreetings(const RedisEndpoint& /*endpoint*/, uint32_t /*database*/) {
  return {{"mn\r\n", "MN"}};
}

std::string FormatMemcached(const std::string& key, const std::optional<std::string>& value,
                            std::optional<absl::Duration> ttl) {
  // Memcached sends each reply to the classic `get` on its own, at several times the cost.
  if (!value.has_value()) return absl::StrCat("mg ", key, " v\r\n");
  const absl::Duration whole = absl::Ceil(ttl.value_or(absl::ZeroDuration()), absl::Seconds(1));
  return absl::StrCat("set ", key, " 0 ", absl::ToInt64Seconds(whole), " ", value->size(), "\r\n",
                      *value, "\r\n");
}

constexpr Dialect kRespDialect = {.greetings = RespGreetings,
                                  .format = FormatResp,
                                  .value_mark = "$",
                                  .miss = "$-1",
                                  .stored = "+OK",
                                  .error_mark = "-"};
constexpr Dialect kMemcachedDialect = {.greetings = MemcachedGreetings,
                                       .format = FormatMemcached,
                                       .value_mark = "VA ",
                                       .miss = "EN",
                                       .stored = "STORED",
                                       .error_mark = "SERVER_ERROR "};

absl::Status NoReply(std::string_view bytes) {
  return absl::InternalError("the server sent " + Quoted(bytes) + ", which answers no GET or SET");
}

}  // namespace

absl::StatusOr<std::optional<Reply>> Dialect::TakeReply(ByteBuffer& input) const {
  using enum Reply::Kind;
  const std::string_view bytes = input.view();
  const size_t line_bytes = bytes.find(kLineEnd);
  if (line_bytes == std::string_view::npos) {
    if (bytes.size() > kLongestReplyLine) return NoReply(bytes);
    return std::nullopt;
  }
  const std::string_view line = bytes.substr(0, line_bytes);
  const std::string_view rest = bytes.substr(line_bytes + kLineEnd.size());
  const auto take = [&](Reply reply, size_t more_bytes = 0) {
    input.Consume(line_bytes + kLineEnd.size() + more_bytes);
    return reply;
  };
  if (line == stored) return take({kStored});
  if (line == miss) return take({kMiss});
  if (line.starts_with(error_mark)) return take({kError, line.substr(error_mark.size())});
  if (!line.starts_with(value_mark)) return NoReply(line);

  const int64_t size = ParseInteger(line.substr(value_mark.size())).value_or(-1);
  if (size < 0 || size > kLargestValueBytes) return NoReply(line);
  if (rest.size() < size + kLineEnd.size()) return std::nullopt;
  if (!rest.substr(size).starts_with(kLineEnd)) return NoReply(bytes);
  return take({kValue, rest.substr(0, size)}, size + kLineEnd.size());
}

const Dialect& DialectOf(Protocol protocol) {
  return protocol == Protocol::kMemcached ? kMemcachedDialect : kRespDialect;
}

}  // namespace lapse::cli::bench
