// A connection to a Redis.
#pragma once

#include <hiredis/read.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/cli/redis/redis_command.h"
#include "client/cli/redis/redis_endpoint.h"
#include "client/cli/redis/socket.h"
#include "common/byte_buffer.h"

namespace lapse::cli {

struct RedisReply {
  enum class Kind : uint8_t { kNil, kError, kText, kInteger, kArray };

  bool failed() const { return kind == Kind::kError; }

  Kind kind = Kind::kNil;
  // Of a string, a status or an error.
  std::string text;
  int64_t integer = 0;
  std::vector<RedisReply> items;
  // Some strings in it were emptied, to stay within the limit on bytes.
  bool cut = false;
};

// Not thread-safe. After an error it cannot be used again.
class RedisConnection {
 public:
  // Does not log in. `timeout` bounds each wait, here and later.
  static absl::StatusOr<RedisConnection> Open(const RedisEndpoint& endpoint,
                                              absl::Duration timeout);

  // Sends all the commands, and then returns one reply for each. Together these hold at most
  // `most_bytes` of strings. CANCELLED after an interrupt.
  absl::StatusOr<std::vector<RedisReply>> Run(const std::vector<RedisCommand>& commands,
                                              size_t most_bytes = SIZE_MAX);

 private:
  RedisConnection(Socket socket, std::string name);

  absl::StatusOr<RedisReply> Receive();
  absl::Status Advised(absl::Status status) const;

  Socket socket_;
  std::string name_;
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_;
  ByteBuffer input_;
  size_t room_bytes_ = 0;
  bool cut_ = false;
  bool answered_ = false;
};

}  // namespace lapse::cli
