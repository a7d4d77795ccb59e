// The SDK's transport. Its source file is the only one that includes gRPC.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace lapse::v1 {
class PipelineRequest;
class PipelineResponse;
}  // namespace lapse::v1

namespace lapse::sdk::internal {

// One Pipeline call, which Pipeline's header describes. Thread-safe.
class Stream {
 public:
  virtual ~Stream() = default;

  virtual absl::Status Write(const v1::PipelineRequest& request, absl::Duration timeout) = 0;
  virtual absl::StatusOr<v1::PipelineResponse> Read(absl::Duration timeout) = 0;
};

// The way to one node. Thread-safe.
class Connection {
 public:
  static absl::StatusOr<std::shared_ptr<Connection>> Create(std::string_view url);

  explicit Connection(std::string address);

  const std::string& address() const { return address_; }

  // Runs the unary RPC that has these two types. An error that is not about the request itself
  // names the address.
  template <typename Response, typename Request>
  absl::StatusOr<Response> Call(const Request& request, absl::Duration timeout);

  std::unique_ptr<Stream> OpenStream();

 private:
  struct Channel;

  // The current channel, or a new one if that failed to connect.
  std::shared_ptr<Channel> UsableChannel();

  const std::string address_;
  std::mutex mu_;  // Guards `channel_`.
  std::shared_ptr<Channel> channel_;
};

}  // namespace lapse::sdk::internal
