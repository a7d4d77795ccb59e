// The Redis that an import reads. Nothing here writes to it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/cli/import/info.h"
#include "client/cli/import/key.h"
#include "client/cli/import/redis_connection.h"

namespace lapse::cli {

// A call fails only if the import cannot go on. Trouble with one key becomes that key's outcome,
// which is kChanging if another try may succeed.
class Source {
 public:
  // About the most to read at once. The source serves no one else meanwhile.
  static constexpr size_t kMostWholeBytes = size_t{4} << 20;

  static absl::StatusOr<Source> Connect(const RedisEndpoint& endpoint, absl::Duration timeout);

  absl::StatusOr<Info> ReadInfo(const char* section = "default");
  // Those that have keys, and how many.
  absl::StatusOr<std::map<uint32_t, int64_t>> ListDatabases();

  // Also begins a scan.
  absl::Status Select(uint32_t database);
  // Unset at the end. A key that exists throughout comes once, or now and then twice.
  absl::StatusOr<std::optional<std::vector<Key>>> NextKeys();

  // Finds each key's type and size.
  absl::Status Describe(std::span<Key> keys);

  // Reads each key's value and deadline as they are at one moment. One that turns out to be too
  // large is left with no words and no outcome.
  absl::Status ReadWhole(std::span<Key> keys);

  // Reads a value of any size, and calls `take` with each piece in `key.words`; that may settle the
  // key. If the key has no outcome afterwards, the pieces and the deadline are all of one moment,
  // and this returns how many items there are.
  absl::StatusOr<int64_t> ReadInPieces(Key& key, absl::FunctionRef<absl::Status()> take);

 private:
  Source(RedisConnection connection, std::string address)
      : connection_(std::move(connection)), address_(std::move(address)) {}

  absl::Status LogIn(const RedisEndpoint& endpoint);
  absl::StatusOr<RedisReply> Ask(const RedisCommand& command);
  absl::Status Refusal(const std::string& error) const;
  // Settles `key` if `reply`, or one of its items, is an error.
  absl::Status Check(const RedisReply& reply, Key& key) const;

  // Queues a transaction of `read` and the reading of the key's deadline.
  void AddTransaction(RedisCommand read, const Key& key, std::vector<RedisCommand>& commands) const;
  // Takes the deadline from that transaction's replies, and returns the reply to `read`.
  absl::StatusOr<RedisReply> TakeTransaction(std::span<RedisReply> replies, absl::Time sent_at,
                                             Key& key) const;
  absl::Status ReadPieces(Key& key, int64_t length, absl::FunctionRef<absl::Status()> take);
  absl::Status CheckFieldDeadlines(std::span<Key> keys);

  RedisConnection connection_;
  std::string address_;
  // Before Redis 7 there is only the time that is left.
  bool tells_deadlines_ = true;
  bool has_field_deadlines_ = false;
  uint32_t database_ = 0;
  // Unset once the scan is complete.
  std::optional<std::string> cursor_;
};

}  // namespace lapse::cli
