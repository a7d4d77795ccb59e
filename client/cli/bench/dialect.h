// GET and SET in RESP and in Memcached's text protocol. Both answer with a line, which may announce
// a value, so one parser serves them. It allocates and copies nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/bench/tally.h"
#include "client/cli/options/bench_options.h"
#include "common/byte_buffer.h"

namespace lapse::cli::bench {

// A request that opens a connection, and the line that must answer it.
struct Greeting {
  std::string request;
  std::string_view answer;
};

struct Dialect {
  // Takes the next reply from `input`, into which it points. Unset until that is whole.
  absl::StatusOr<std::optional<Reply>> TakeReply(ByteBuffer& input) const;

  std::vector<Greeting> (*greetings)(const RedisEndpoint& endpoint, uint32_t database);
  // A SET if there is a value, and otherwise a GET.
  std::string (*format)(const std::string& key, const std::optional<std::string>& value,
                        std::optional<absl::Duration> ttl);

  // The lines of replies, or how they begin.
  std::string_view value_mark;
  std::string_view miss;
  std::string_view stored;
  std::string_view error_mark;
};

// Requires: it is not gRPC.
const Dialect& DialectOf(Protocol protocol);

}  // namespace lapse::cli::bench
