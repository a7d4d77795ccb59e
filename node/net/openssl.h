#pragma once

#include <openssl/ssl.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "node/net/tls_files.h"

// OpenSSL's objects with owners, and its errors as text.
namespace lapse {

template <auto Free>
struct FreedBy {
  void operator()(auto* object) const { Free(object); }
};

using Certificate = std::unique_ptr<X509, FreedBy<X509_free>>;
using PrivateKey = std::unique_ptr<EVP_PKEY, FreedBy<EVP_PKEY_free>>;
using Ssl = std::unique_ptr<SSL, FreedBy<SSL_free>>;
using SslContext = std::unique_ptr<SSL_CTX, FreedBy<SSL_CTX_free>>;

// The cause of this thread's last failure in OpenSSL, which then forgets it.
std::string TakeTlsError();

// At least one. Text around them is skipped.
absl::StatusOr<std::vector<Certificate>> ParseCertificates(std::string_view pem);
// UNAUTHENTICATED if the key is encrypted and `passphrase` does not open it.
absl::StatusOr<PrivateKey> ParseKey(std::string_view pem, const std::string& passphrase);

std::string ToPem(const std::vector<Certificate>& certificates);
std::string ToPem(const PrivateKey& key);

// For either end of a connection. Each argument may be empty.
absl::StatusOr<SslContext> MakeSslContext(const TlsIdentity& identity,
                                          const std::string& authorities);

// Applies `tls-ciphers`, unless it is empty.
absl::Status LimitCiphers(SSL_CTX& context, const std::string& ciphers);

}  // namespace lapse
