#include "node/upstream/dial.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <chrono>
#include <optional>

#include "common/address.h"
#include "common/dialling.h"
#include "common/text.h"
#include "lapse/v1/admin.grpc.pb.h"
#include "node/auth/authorization.h"

namespace lapse {

std::shared_ptr<grpc::Channel> Dial(const std::string& address, const TlsFiles* tls) {
  constexpr int kIdleTimeoutMs = 60'000;
  PrepareToDial();
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // So that each channel resolves the name and connects anew, free of gRPC's backoff.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // A connection with no calls would go on counting towards the peer's maxclients.
  arguments.SetInt(GRPC_ARG_CLIENT_IDLE_TIMEOUT_MS, kIdleTimeoutMs);
  const auto credentials =
      tls == nullptr ? grpc::InsecureChannelCredentials()
                     : grpc::SslCredentials({tls->authorities, tls->client.key, tls->client.chain});
  return grpc::CreateCustomChannel("dns:///" + address, credentials, arguments);
}

void PreparePeerCall(grpc::ClientContext& context, const Options& options, absl::Duration timeout) {
  const std::string& password = options.primary_password.value();
  if (!password.empty()) context.AddMetadata(kAuthorizationHeader, AuthorizationFor(password));
  if (timeout == absl::InfiniteDuration()) return;
  context.set_deadline(std::chrono::system_clock::now() + absl::ToChronoMilliseconds(timeout));
}

const char* MessageOfRefusedLogin(const Options& options) {
  return options.primary_password.value().empty()
             ? "NOAUTH that node wants a password: set masterauth"
             : "WRONGPASS masterauth is not that node's password";
}

absl::StatusOr<std::string> ReachNode(const std::string& address, const Options& options,
                                      const TlsFiles& tls) {
  constexpr absl::Duration kReachTimeout = absl::Seconds(2);
  const std::optional<HostPort> peer = SplitHostPort(address);
  if (!peer || !IsHost(peer->host)) {
    return absl::InvalidArgumentError(Quoted(address) + " is not HOST:PORT");
  }
  grpc::ClientContext context;
  PreparePeerCall(context, options, kReachTimeout);
  const auto stub = v1::AdminService::NewStub(
      Dial(JoinHostPort(peer->host, peer->port), options.replication_uses_tls() ? &tls : nullptr));
  v1::DiscoverResponse response;
  const grpc::Status status = stub->Discover(&context, v1::DiscoverRequest(), &response);
  if (status.ok()) return response.run_id();
  if (status.error_code() == grpc::StatusCode::UNAUTHENTICATED) {
    return absl::FailedPreconditionError(MessageOfRefusedLogin(options));
  }
  return absl::FailedPreconditionError(Printable(status.error_message()));
}

}  // namespace lapse
