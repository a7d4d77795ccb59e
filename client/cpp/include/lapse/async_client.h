#pragma once

#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "lapse/batch.h"
#include "lapse/types.h"

namespace lapse::sdk {

// Runs once, on the client's own thread. It may start more calls, but must not wait or throw.
template <typename T>
using Callback = std::function<void(absl::StatusOr<T>)>;

template <typename T>
using Future = std::future<absl::StatusOr<T>>;

namespace internal {

class Connection;
class Router;
class SessionToken;

// All that a copy of a client holds.
struct Context {
  std::shared_ptr<Router> router;
  std::shared_ptr<Connection> only_node;  // Set by ConnectToNode.
  std::shared_ptr<SessionToken> session;
  ClientOptions options;
};

template <typename T, typename Start>
Future<T> AsFuture(Start start) {
  auto promise = std::make_shared<std::promise<absl::StatusOr<T>>>();
  Future<T> future = promise->get_future();
  start([promise](absl::StatusOr<T> outcome) { promise->set_value(std::move(outcome)); });
  return future;
}

}  // namespace internal

// Client's calls without the wait; get one from Client::Async(). Each copies its arguments, and has
// one form that takes a callback, which is the faster and may be null, and one that returns a
// future. Calls that are under way together may run in any order: a Batch keeps its order.
//
// Thread-safe and cheap to copy. Destroying a client's last copy waits for its calls to end.
class AsyncClient {
 public:
  using OptionalBytes = std::optional<std::string>;
  using OptionalTtl = std::optional<absl::Duration>;

  void Get(std::string_view key, Callback<OptionalBytes> done) const;
  Future<OptionalBytes> Get(std::string_view key) const;

  void Set(std::string_view key, std::string_view value, const SetOptions& options,
           Callback<bool> done) const;
  Future<bool> Set(std::string_view key, std::string_view value,
                   const SetOptions& options = {}) const;

  void Delete(std::string_view key, const DeleteOptions& options, Callback<bool> done) const;
  Future<bool> Delete(std::string_view key, const DeleteOptions& options = {}) const;

  void Expire(std::string_view key, Expiry expiry, const ExpireOptions& options,
              Callback<bool> done) const;
  Future<bool> Expire(std::string_view key, Expiry expiry, const ExpireOptions& options = {}) const;

  void Persist(std::string_view key, Callback<bool> done) const;
  Future<bool> Persist(std::string_view key) const;

  void Ttl(std::string_view key, Callback<OptionalTtl> done) const;
  Future<OptionalTtl> Ttl(std::string_view key) const;

  void Increment(std::string_view key, int64_t delta, Callback<int64_t> done) const;
  Future<int64_t> Increment(std::string_view key, int64_t delta = 1) const;

  void Scan(uint64_t cursor, const ScanOptions& options, Callback<ScanPage> done) const;
  Future<ScanPage> Scan(uint64_t cursor, const ScanOptions& options = {}) const;

  void Command(const std::vector<std::string>& arguments, Callback<Value> done) const;
  Future<Value> Command(const std::vector<std::string>& arguments) const;

  void Run(Batch batch, Callback<BatchResults> done) const;
  Future<BatchResults> Run(Batch batch) const;

 private:
  friend class Client;

  explicit AsyncClient(internal::Context context) : context_(std::move(context)) {}

  internal::Context context_;
};

}  // namespace lapse::sdk
