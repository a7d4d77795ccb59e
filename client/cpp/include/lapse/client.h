#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "lapse/async_client.h"
#include "lapse/batch.h"
#include "lapse/pipeline.h"
#include "lapse/types.h"
#include "lapse/watch.h"

namespace lapse::sdk {

// Reads and writes keys. Keys and values are any bytes, and times are rounded up to whole
// milliseconds. Thread-safe, and cheap to copy: copies share connections and one session.
//
// Any call can fail with:
//   INVALID_ARGUMENT     the request is wrong, and the message says how.
//   UNAUTHENTICATED      the password or a certificate is missing or wrong.
//   RESOURCE_EXHAUSTED   the request or its reply is past one of the node's limits.
//   DATA_LOSS            a read's position was lost in a failover (LOST). A session hears of that
//                        once, and then goes on from the primary's position.
//   UNAVAILABLE          no node could take the call, and the message says why.
//   DEADLINE_EXCEEDED    the timeout passed.
// OutcomeUnknown() tells whether a write that failed may have happened. A client from
// ConnectToNode can also fail with:
//   FAILED_PRECONDITION  a write went to a replica.
//   OUT_OF_RANGE         a replica did not reach a read's position (the message begins with
//                        BEHIND) or its staleness limit (STALE) in time.
//
// A call that succeeds stores in `position`, if given, a place at or after all that it read and
// wrote. As a ReadBound's `after`, that makes a read on any replica see the call's write.
class Client {
 public:
  // A client of the cluster that the addresses in `url` belong to; lapse/url.h has its form. It
  // finds the other nodes, follows a change of primary, retries where that is safe, and batches
  // concurrent calls. Fails only if `url` or a TLS file is wrong, since it is a call that connects.
  static absl::StatusOr<Client> Connect(std::string_view url = kDefaultUrl,
                                        const ClientOptions& options = {});

  // A client whose every call is one RPC to the first address in `url`, whatever that node's role,
  // and is not retried.
  static absl::StatusOr<Client> ConnectToNode(std::string_view url = kDefaultUrl,
                                              const ClientOptions& options = {});

  // Copies that differ in one option.
  Client WithTimeout(absl::Duration timeout) const;
  Client WithDatabase(uint32_t database) const;
  Client WithBound(const ReadBound& bound) const;
  Client WithRead(const ReadChoice& read) const;

  // The position of the session's last write, as text for a cookie. Empty before the first.
  std::string Token() const;
  // A copy with a session of its own, which has written nothing.
  Client NewSession() const;
  // A copy with a session of its own, whose reads see the writes behind another's Token().
  absl::StatusOr<Client> WithToken(std::string_view token) const;

  // The same calls, options and session, without waiting.
  AsyncClient Async() const { return AsyncClient(context_); }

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
  // throughout a scan is returned exactly once. KeyScan, in lapse/scan.h, turns the pages.
  absl::StatusOr<ScanPage> Scan(uint64_t cursor, const ScanOptions& options = {}) const;

  // Runs any command, given as its name and arguments. An error reply becomes the status.
  absl::StatusOr<Value> Command(const std::vector<std::string>& arguments,
                                Position* position = nullptr) const;

  // Runs a batch in one round trip. An operation's own error is among the results.
  absl::StatusOr<BatchResults> Run(Batch batch) const;

  // Returns the key's value. If it is missing, one caller across all processes runs `loader` and
  // stores the result for `ttl`, and the others wait for that. If the loader fails, its caller gets
  // the error and the next one loads. DEADLINE_EXCEEDED after waiting for `options.max_wait`.
  absl::StatusOr<std::string> GetOrLoad(std::string_view key, absl::Duration ttl,
                                        const std::function<absl::StatusOr<std::string>()>& loader,
                                        const LoadOptions& options = {}) const;

  // Begins to watch the keys that start with `prefix`. No change after its return is missed.
  absl::StatusOr<Watcher> Watch(std::string_view prefix, const WatchOptions& options = {}) const;

  // Opens a stream to the primary, or to ConnectToNode's node, with this client's options. It may
  // outlive the client. If the node is unreachable, the stream's calls say so.
  Pipeline OpenPipeline() const;

 private:
  explicit Client(internal::Context context) : context_(std::move(context)) {}

  template <typename Request>
  auto Call(Request request, Position* position = nullptr) const;

  internal::Context context_;
};

}  // namespace lapse::sdk
