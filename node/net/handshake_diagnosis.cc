#include "node/net/handshake_diagnosis.h"

#include <openssl/err.h>
#include <poll.h>

#include <array>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "node/net/openssl.h"

namespace lapse {
namespace {

enum class Outcome : uint8_t { kDone, kFailed, kTimedOut };

Outcome Complete(const Ssl& ssl, const std::function<bool(short)>& await,
                 const std::function<int()>& step) {
  for (;;) {
    ERR_clear_error();
    const int error = SSL_get_error(ssl.get(), step());
    if (error == SSL_ERROR_NONE) return Outcome::kDone;
    if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE) return Outcome::kFailed;
    if (!await(error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT)) return Outcome::kTimedOut;
  }
}

// It sets `asked_for_certificate` if the peer does that.
Ssl MakeClient(int socket, const std::string& host, const TlsFiles* files,
               bool& asked_for_certificate) {
  const absl::StatusOr<SslContext> context =
      files == nullptr ? MakeSslContext({}, "") : MakeSslContext(files->client, files->authorities);
  if (!context.ok()) return nullptr;
  if (files != nullptr && files->authorities.empty()) {
    SSL_CTX_set_default_verify_paths(context->get());
  }
  Ssl ssl(SSL_new(context->get()));
  if (ssl == nullptr || SSL_set_fd(ssl.get(), socket) != 1) return nullptr;
  SSL_set_verify(ssl.get(), SSL_VERIFY_PEER, nullptr);
  SSL_set1_host(ssl.get(), host.c_str());
  SSL_set_tlsext_host_name(ssl.get(), host.c_str());
  constexpr std::array<unsigned char, 3> kHttp2{2, 'h', '2'};
  SSL_set_alpn_protos(ssl.get(), kHttp2.data(), kHttp2.size());
  const auto note_request = [](SSL* /*ssl*/, void* asked) {
    *static_cast<bool*>(asked) = true;
    return 1;
  };
  SSL_set_cert_cb(ssl.get(), note_request, &asked_for_certificate);
  return ssl;
}

std::string ExplainDistrust(int64_t verdict, const std::string& host, const TlsAdvice& advice) {
  if (verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH) {
    return absl::StrCat("shows a certificate that is not for ", host, ": give ", advice.host_option,
                        " a name that the certificate has");
  }
  const bool out_of_date =
      verdict == X509_V_ERR_CERT_HAS_EXPIRED || verdict == X509_V_ERR_CERT_NOT_YET_VALID;
  return absl::StrCat("shows a certificate that this node does not trust (",
                      X509_verify_cert_error_string(verdict), "): ",
                      out_of_date ? "renew it, or check the clock"
                                  : absl::StrCat("see ", advice.authorities_option));
}

bool ChoseHttp2(const Ssl& ssl) {
  const unsigned char* protocol = nullptr;
  unsigned bytes = 0;
  SSL_get0_alpn_selected(ssl.get(), &protocol, &bytes);
  return bytes > 0;
}

}  // namespace

std::optional<std::string> DiagnoseHandshake(int socket, const std::string& host,
                                             const TlsFiles* files, const TlsAdvice& advice,
                                             const std::function<bool(short)>& await) {
  bool asked_for_certificate = false;
  const Ssl ssl = MakeClient(socket, host, files, asked_for_certificate);
  if (ssl == nullptr) return std::nullopt;
  Outcome outcome = Complete(ssl, await, [&] { return SSL_connect(ssl.get()); });
  const int64_t verdict = SSL_get_verify_result(ssl.get());
  if (files == nullptr) {
    // This client trusts nobody, so any certificate gets a verdict.
    if (verdict == X509_V_OK) return std::nullopt;
    return absl::StrCat("speaks TLS: ", advice.if_unexpected);
  }
  if (verdict != X509_V_OK) return ExplainDistrust(verdict, host, advice);
  if (ERR_GET_REASON(ERR_peek_error()) == SSL_R_WRONG_VERSION_NUMBER) {
    return absl::StrCat("does not speak TLS: ", advice.if_missing);
  }
  if (outcome == Outcome::kDone) {
    if (!ChoseHttp2(ssl)) return "speaks TLS, but is not a gRPC port";
    // Under TLS 1.3 a client learns only now whether it was taken. An HTTP/2 server speaks first.
    char byte = 0;
    outcome = Complete(ssl, await, [&] { return SSL_read(ssl.get(), &byte, 1); });
  }
  if (outcome != Outcome::kFailed || !asked_for_certificate) return std::nullopt;
  if (files->client.chain.empty()) {
    return absl::StrCat("wants a certificate from this node: set ", advice.identity_options);
  }
  return absl::StrCat(
      "refuses this node's certificate, which must be in date, allow use by a client, and come "
      "from an authority in ",
      advice.peer_authorities);
}

}  // namespace lapse
