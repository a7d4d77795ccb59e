#include "node/grpc/guard.h"

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <grpcpp/security/server_credentials.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/check.h"
#include "node/auth/authorization.h"

namespace lapse {
namespace {

std::string_view TextOf(const grpc_slice& slice) {
  return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice)};
}

std::optional<std::string_view> Find(std::span<const grpc_metadata> headers,
                                     std::string_view name) {
  for (const grpc_metadata& header : headers) {
    if (TextOf(header.key) == name) return TextOf(header.value);
  }
  return std::nullopt;
}

void CheckCall(void* state, grpc_auth_context* /*connection*/, const grpc_metadata* first_header,
               size_t header_count, grpc_process_auth_metadata_done_cb done, void* call) {
  const std::span headers(first_header, header_count);
  Node& node = *static_cast<Node*>(state);
  const auto accepts = [&](auto user, auto password) { return node.AcceptsLogin(user, password); };
  const bool open = !node.port().password.is_set() ||
                    Find(headers, ":path").value_or("").starts_with("/grpc.health.v1.Health/");
  const absl::Status status =
      open ? absl::OkStatus() : CheckAuthorization(Find(headers, kAuthorizationHeader), accepts);
  done(call, nullptr, 0, nullptr, 0, static_cast<grpc_status_code>(status.code()),
       std::string(status.message()).c_str());
}

grpc_ssl_client_certificate_request_type RequestFor(ClientCertificates clients) {
  using enum ClientCertificates;
  if (clients == kIgnored) return GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE;
  if (clients == kOptional) return GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY;
  return GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY;
}

grpc_server_credentials* MakeTransport(const Options& options, const TlsFiles& tls) {
  if (!options.grpc_uses_tls()) return grpc_insecure_server_credentials_create();
  grpc_ssl_pem_key_cert_pair identity{tls.server.key.c_str(), tls.server.chain.c_str()};
  return grpc_ssl_server_credentials_create_ex(
      tls.authorities.empty() ? nullptr : tls.authorities.c_str(), &identity, 1,
      RequestFor(options.client_certificates), nullptr);
}

// It uses gRPC's C interface. In the C++ one an interceptor cannot fail a call, and only
// credentials with TLS take a metadata processor.
class Guard final : public grpc::ServerCredentials {
 public:
  Guard(Node& node, const TlsFiles& tls) : transport_(MakeTransport(node.options(), tls)) {
    grpc_server_credentials_set_auth_metadata_processor(
        transport_, {.process = CheckCall, .destroy = nullptr, .state = &node});
  }
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;
  ~Guard() override { grpc_server_credentials_release(transport_); }

  void SetAuthMetadataProcessor(
      const std::shared_ptr<grpc::AuthMetadataProcessor>& processor) override {
    LAPSE_CHECK(processor == nullptr);  // Another would replace the password's check.
  }

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    return grpc_server_add_http2_port(server, address.c_str(), transport_);
  }

  grpc_server_credentials* transport_;
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> GuardedCredentials(Node& node, const TlsFiles& tls) {
  return std::make_shared<Guard>(node, tls);
}

}  // namespace lapse
