#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/cpp/rpc/exchange.h"
#include "common/mutex.h"

namespace lapse::sdk::internal {

// The RPC behind a Pipeline, whose header describes it. gRPC's blocking streams have no timeout
// for a single read or write, so this drives an asynchronous one from a thread. Thread-safe.
class Stream final : Exchange::Listener {
 public:
  // Without a connection, every call returns the error.
  explicit Stream(const absl::StatusOr<std::shared_ptr<Connection>>& connection);
  ~Stream();

  absl::Status Write(std::string_view request, bool may_write, absl::Duration timeout);
  // Its error has an unknown outcome if a request that may write has had no answer.
  absl::StatusOr<std::string> Read(absl::Duration timeout);

 private:
  // Ends the stream unless `ready` holds in time.
  template <typename Condition>
  void Await(std::unique_lock<std::mutex>& lock, absl::Duration timeout, Condition ready)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void Pump();
  void OnMessage(std::string_view message) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    responses_.emplace_back(message);
  }
  void OnEnd(const absl::Status& status) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  std::string address_;
  Mutex mu_;
  std::condition_variable changed_;
  EventQueue queue_;                                       // All but Wait() needs `mu_`.
  std::optional<Exchange> exchange_ ABSL_GUARDED_BY(mu_);  // Unset once there is an error.
  absl::Status error_ ABSL_GUARDED_BY(mu_);
  std::deque<std::string> responses_ ABSL_GUARDED_BY(mu_);
  // Counts of requests.
  uint64_t sent_ ABSL_GUARDED_BY(mu_) = 0;
  uint64_t sent_up_to_last_write_ ABSL_GUARDED_BY(mu_) = 0;
  uint64_t received_ ABSL_GUARDED_BY(mu_) = 0;
  bool closing_ ABSL_GUARDED_BY(mu_) = false;
  std::thread pump_;
};

}  // namespace lapse::sdk::internal
