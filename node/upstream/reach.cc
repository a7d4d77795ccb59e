#include "node/upstream/reach.h"

#include <chrono>
#include <optional>

#include "common/address.h"
#include "common/text.h"
#include "lapse/v1/admin.grpc.pb.h"
#include "node/auth/authorization.h"
#include "node/upstream/dial.h"

namespace lapse {

absl::StatusOr<std::string> ReachNode(const std::string& address, const Options& options,
                                      const TlsFiles& tls) {
  constexpr std::chrono::seconds kReachTimeout{2};
  const std::optional<HostPort> peer = SplitHostPort(address);
  if (!peer || !IsHost(peer->host)) {
    return absl::InvalidArgumentError(Quoted(address) + " is not HOST:PORT");
  }
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + kReachTimeout);
  const std::string& password = options.primary_password.value();
  if (!password.empty()) context.AddMetadata(kAuthorizationHeader, AuthorizationFor(password));
  const auto stub = v1::AdminService::NewStub(
      Dial(JoinHostPort(peer->host, peer->port), options.replication_uses_tls() ? &tls : nullptr));
  v1::DiscoverResponse response;
  const grpc::Status status = stub->Discover(&context, v1::DiscoverRequest(), &response);
  if (status.ok()) return response.run_id();
  if (status.error_code() == grpc::StatusCode::UNAUTHENTICATED) {
    return absl::FailedPreconditionError(MessageOfRefusedLogin(password));
  }
  return absl::FailedPreconditionError(Printable(status.error_message()));
}

}  // namespace lapse
