#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "lapse/batch.h"
#include "lapse/pipeline.h"
#include "lapse/types.h"

namespace lapse::sdk {

namespace internal {
class Connection;
}  // namespace internal

// Reads and writes keys. Keys and values are any bytes, and times are rounded up to whole
// milliseconds. Thread-safe, and cheap to copy: copies share one connection.
//
// Any call can fail with:
//   INVALID_ARGUMENT     the request is wrong, and the message says how.
//   FAILED_PRECONDITION  a write went to a replica.
//   RESOURCE_EXHAUSTED   the request or its reply is past one of the node's limits.
//   OUT_OF_RANGE         a replica did not reach a read's position (the message begins with
//                        BEHIND) or its staleness limit (STALE) in time.
//   DATA_LOSS            a read's position was lost in a failover (LOST).
//   UNAVAILABLE          the node is unreachable or loading, cannot write its log, or lacks
//                        replicas or its link.
//   DEADLINE_EXCEEDED    the timeout passed.
// After the last two, a write may or may not have happened.
//
// A call that succeeds stores in `position`, if given, a place at or after all that it read and
// wrote. As a ReadBound's `after`, that makes a read on any replica see the call's write.
class Client {
 public:
  // A client whose every call goes to the node at `url`: lapse://HOST:PORT or HOST:PORT, with the
  // node's gRPC port. Fails only if `url` is malformed, since it is a call that opens the
  // connection, and reopens it when it was lost.
  static absl::StatusOr<Client> ConnectToNode(std::string_view url = kDefaultUrl,
                                              const ClientOptions& options = {});

  // Copies that differ in one option.
  Client WithTimeout(absl::Duration timeout) const;
  Client WithDatabase(uint32_t database) const;
  Client WithBound(const ReadBound& bound) const;

  // Unset if the key is missing.
  absl::StatusOr<std::optional<std::string>> Get(std::string_view key) const;

  // False if the condition was not met.
  absl::StatusOr<bool> Set(std::string_view key, std::string_view value,
                           const SetOptions& options = {}, Position* position = nullptr) const;

  // False if the key was missing or the condition was not met.
  absl::StatusOr<bool> Delete(std::string_view key, const DeleteOptions& options = {},
                              Position* position = nullptr) const;

  // Gives a key a deadline; one that is not in the future removes the key. False if the key was
  // missing or the condition was not met.
  absl::StatusOr<bool> Expire(std::string_view key, Expiry expiry,
                              const ExpireOptions& options = {},
                              Position* position = nullptr) const;

  // Takes a key's deadline away. False if the key was missing or had none.
  absl::StatusOr<bool> Persist(std::string_view key, Position* position = nullptr) const;

  // How long a key has left: unset if it is missing, and infinite if it has no deadline.
  absl::StatusOr<std::optional<absl::Duration>> Ttl(std::string_view key) const;

  // Adds to a decimal integer, and returns the sum. A missing key counts as 0.
  absl::StatusOr<int64_t> Increment(std::string_view key, int64_t delta = 1,
                                    Position* position = nullptr) const;

  // A page of keys. `cursor` is 0 at first, and then that of the last page. A key that exists
  // throughout a scan is returned exactly once.
  absl::StatusOr<ScanPage> Scan(uint64_t cursor, const ScanOptions& options = {}) const;

  // Runs any command, given as its name and arguments. An error reply becomes the status.
  absl::StatusOr<Value> Command(const std::vector<std::string>& arguments,
                                Position* position = nullptr) const;

  // Runs a batch in one round trip. An operation's own error is among the results.
  absl::StatusOr<BatchResults> Run(Batch batch) const;

  // Opens a stream with this client's options. It may outlive the client. If the node is
  // unreachable, the stream's calls say so.
  Pipeline OpenPipeline() const;

 private:
  Client(std::shared_ptr<internal::Connection> connection, const ClientOptions& options);

  template <typename Response, typename Request>
  auto Call(Request request, Position* position = nullptr) const;

  std::shared_ptr<internal::Connection> connection_;
  ClientOptions options_;
};

}  // namespace lapse::sdk
