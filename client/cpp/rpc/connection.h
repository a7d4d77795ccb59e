#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/check.h"
#include "common/mutex.h"
#include "google/protobuf/message.h"
#include "lapse/types.h"

namespace grpc {
class Channel;
class ClientContext;
class Status;
}  // namespace grpc

namespace lapse::sdk::internal {

// Turns HOST[:PORT] into HOST:PORT. An IPv6 host stands in square brackets.
absl::StatusOr<std::string> ParseAddress(std::string_view address);

// Credentials in the form that gRPC takes, with their files read.
struct Access;
absl::StatusOr<std::shared_ptr<const Access>> LoadAccess(const Credentials& credentials);

// The way to one node. Thread-safe.
class Connection {
 public:
  Connection(std::string address, std::shared_ptr<const Access> access);

  const std::string& address() const { return address_; }

  // Runs the unary RPC that has these two types.
  template <typename Response, typename Request>
  absl::StatusOr<Response> Call(const Request& request, absl::Duration timeout) {
    Response response;
    LAPSE_RETURN_IF_ERROR(Invoke(request, response, timeout));
    return response;
  }

  // Gives later calls a new socket. One whose peer has vanished looks sound for many minutes.
  void Redial();

  // The parts of Call(), for a stream. A channel that failed to connect is replaced.
  std::shared_ptr<grpc::Channel> channel();
  void Authorize(grpc::ClientContext& context) const;
  absl::Status Explain(const grpc::Status& status) const;

 private:
  absl::Status Invoke(const google::protobuf::Message& request, google::protobuf::Message& response,
                      absl::Duration timeout);

  const std::string address_;
  const std::shared_ptr<const Access> access_;
  Mutex mu_;
  std::shared_ptr<grpc::Channel> channel_ ABSL_GUARDED_BY(mu_);
};

}  // namespace lapse::sdk::internal
