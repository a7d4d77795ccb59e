#pragma once

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <memory>
#include <string>

#include "common/dialling.h"
#include "node/net/tls_files.h"

namespace lapse {

// A channel to another node. `tls` is null for a plain one.
inline std::shared_ptr<grpc::Channel> Dial(const std::string& address, const TlsFiles* tls) {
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

// Why another node has answered UNAUTHENTICATED to `masterauth`.
inline const char* MessageOfRefusedLogin(const std::string& masterauth) {
  return masterauth.empty() ? "NOAUTH that node wants a password: set masterauth"
                            : "WRONGPASS masterauth is not that node's password";
}

}  // namespace lapse
