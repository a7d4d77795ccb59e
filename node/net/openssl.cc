#include "node/net/openssl.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <span>

#include "common/check.h"

namespace lapse {
namespace {

using Bio = std::unique_ptr<BIO, FreedBy<BIO_free>>;

Bio ReaderOf(std::string_view text) {
  return Bio(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

std::string TextOf(const Bio& writer) {
  char* text = nullptr;
  const size_t bytes = BIO_get_mem_data(writer.get(), &text);
  return {text, bytes};
}

// Without such a callback, OpenSSL would ask on the terminal.
struct Passphrase {
  static int Give(char* room, int room_bytes, int /*encrypting*/, void* self) {
    auto& passphrase = *static_cast<Passphrase*>(self);
    passphrase.wanted = true;
    return static_cast<int>(passphrase.text.copy(room, room_bytes));
  }

  std::string_view text;
  bool wanted = false;
};

absl::Status Identify(SSL_CTX* context, const TlsIdentity& identity) {
  LAPSE_ASSIGN_OR_RETURN(const std::vector<Certificate> chain, ParseCertificates(identity.chain));
  LAPSE_ASSIGN_OR_RETURN(const PrivateKey key, ParseKey(identity.key, ""));
  bool taken = SSL_CTX_use_certificate(context, chain.front().get()) == 1 &&
               SSL_CTX_use_PrivateKey(context, key.get()) == 1;
  for (const Certificate& issuer : std::span(chain).subspan(1)) {
    taken = taken && SSL_CTX_add1_chain_cert(context, issuer.get()) == 1;
  }
  return taken ? absl::OkStatus() : absl::InvalidArgumentError(TakeTlsError());
}

absl::Status Trust(SSL_CTX* context, const std::string& pem) {
  LAPSE_ASSIGN_OR_RETURN(const std::vector<Certificate> authorities, ParseCertificates(pem));
  for (const Certificate& authority : authorities) {
    if (X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get()) != 1) {
      return absl::InvalidArgumentError(TakeTlsError());
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::string TakeTlsError() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason == nullptr ? "no cause is known" : reason;
}

absl::StatusOr<std::vector<Certificate>> ParseCertificates(std::string_view pem) {
  ERR_clear_error();
  const Bio reader = ReaderOf(pem);
  Passphrase none;
  std::vector<Certificate> certificates;
  while (X509* next = PEM_read_bio_X509_AUX(reader.get(), nullptr, Passphrase::Give, &none)) {
    certificates.emplace_back(next);
  }
  const bool at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  const std::string error = TakeTlsError();
  if (!at_end) return absl::InvalidArgumentError("a certificate in it is damaged: " + error);
  if (certificates.empty()) return absl::InvalidArgumentError("it holds no certificate in PEM");
  return certificates;
}

absl::StatusOr<PrivateKey> ParseKey(std::string_view pem, const std::string& passphrase) {
  Passphrase given{passphrase};
  PrivateKey key(PEM_read_bio_PrivateKey(ReaderOf(pem).get(), nullptr, Passphrase::Give, &given));
  ERR_clear_error();
  if (key != nullptr) return key;
  if (given.wanted) return absl::UnauthenticatedError("it is encrypted");
  return absl::InvalidArgumentError("it holds no whole private key in PEM");
}

std::string ToPem(const std::vector<Certificate>& certificates) {
  const Bio writer(BIO_new(BIO_s_mem()));
  for (const Certificate& certificate : certificates) {
    LAPSE_CHECK(PEM_write_bio_X509(writer.get(), certificate.get()) == 1);
  }
  return TextOf(writer);
}

std::string ToPem(const PrivateKey& key) {
  const Bio writer(BIO_new(BIO_s_mem()));
  LAPSE_CHECK(PEM_write_bio_PrivateKey(writer.get(), key.get(), nullptr, nullptr, 0, nullptr,
                                       nullptr) == 1);
  return TextOf(writer);
}

absl::StatusOr<SslContext> MakeSslContext(const TlsIdentity& identity,
                                          const std::string& authorities) {
  SslContext context(SSL_CTX_new(TLS_method()));
  if (context == nullptr) return absl::InternalError("cannot start OpenSSL: " + TakeTlsError());
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  if (!identity.chain.empty()) {
    LAPSE_RETURN_IF_ERROR(Identify(context.get(), identity));
  }
  if (!authorities.empty()) {
    LAPSE_RETURN_IF_ERROR(Trust(context.get(), authorities));
  }
  return context;
}

absl::Status LimitCiphers(SSL_CTX& context, const std::string& ciphers) {
  if (ciphers.empty() || SSL_CTX_set_cipher_list(&context, ciphers.c_str()) == 1) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("tls-ciphers: " + TakeTlsError());
}

}  // namespace lapse
