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
#include "client/cpp/exchange.h"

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
  // Returns once `ready` holds or `error_` is set.
  template <typename Condition>
  void Await(std::unique_lock<std::mutex>& lock, absl::Duration timeout, Condition ready);
  void Pump();
  void OnMessage(std::string_view message) override { responses_.emplace_back(message); }
  void OnEnd(const absl::Status& status) override;

  std::string address_;
  std::mutex mu_;  // Guards all below but `pump_`.
  std::condition_variable changed_;
  EventQueue queue_;
  std::optional<Exchange> exchange_;  // Unset once there is an error.
  absl::Status error_;
  std::deque<std::string> responses_;
  // Counts of requests.
  uint64_t sent_ = 0;
  uint64_t sent_up_to_last_write_ = 0;
  uint64_t received_ = 0;
  bool closing_ = false;
  std::thread pump_;
};

}  // namespace lapse::sdk::internal
