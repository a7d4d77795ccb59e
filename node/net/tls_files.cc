#include "node/net/tls_files.h"

#include <algorithm>
#include <climits>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "common/text.h"
#include "node/config/small_file.h"
#include "node/net/openssl.h"

namespace lapse {
namespace {

struct PemFile {
  std::string option;
  std::string path;  // Empty if the option is not set.

  std::string name() const { return absl::StrCat(option, " ", Quoted(path, PATH_MAX)); }
};

absl::StatusOr<std::vector<Certificate>> ReadCertificates(const PemFile& file) {
  LAPSE_ASSIGN_OR_RETURN(const std::string text, ReadSmallFile(file.path, file.option));
  absl::StatusOr<std::vector<Certificate>> certificates = ParseCertificates(text);
  if (!certificates.ok()) return WithContext(certificates.status(), file.name());
  return certificates;
}

// `secret` is null if no option gives the key a passphrase.
absl::StatusOr<PrivateKey> ReadKey(const PemFile& file, const Secret* secret) {
  const std::string passphrase = secret == nullptr ? "" : secret->value();
  LAPSE_ASSIGN_OR_RETURN(const std::string text, ReadSmallFile(file.path, file.option));
  absl::StatusOr<PrivateKey> key = ParseKey(text, passphrase);
  if (absl::IsUnauthenticated(key.status())) {
    if (secret == nullptr) {
      return absl::InvalidArgumentError(file.name() + " must not be encrypted");
    }
    return absl::InvalidArgumentError(
        absl::StrCat(file.name(), " is encrypted, and ", file.option, "-pass ",
                     passphrase.empty() ? "is not set" : "does not open it"));
  }
  if (!key.ok()) return WithContext(key.status(), file.name());
  return key;
}

absl::StatusOr<TlsIdentity> ReadIdentity(const PemFile& chain_file, const PemFile& key_file,
                                         const Secret* passphrase,
                                         std::vector<std::string>& warnings) {
  if (chain_file.path.empty() && key_file.path.empty()) return TlsIdentity{};
  if (chain_file.path.empty() || key_file.path.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(chain_file.option, " and ", key_file.option, " must be set together"));
  }
  LAPSE_ASSIGN_OR_RETURN(const std::vector<Certificate> chain, ReadCertificates(chain_file));
  LAPSE_ASSIGN_OR_RETURN(const PrivateKey key, ReadKey(key_file, passphrase));
  const X509* own = chain.front().get();
  if (X509_check_private_key(own, key.get()) != 1) {
    return absl::InvalidArgumentError(absl::StrCat(
        key_file.name(), " is not the key of the first certificate in ", chain_file.name()));
  }
  // The node still starts, since its plain port and its data may be needed.
  if (X509_cmp_current_time(X509_get0_notAfter(own)) < 0) {
    warnings.push_back(chain_file.name() + " has expired, so peers will refuse it");
  } else if (X509_cmp_current_time(X509_get0_notBefore(own)) > 0) {
    warnings.push_back(chain_file.name() + " is not valid yet, so peers will refuse it");
  }
  TlsIdentity identity{ToPem(chain), ToPem(key)};
  // OpenSSL may find the key or the signature too weak.
  LAPSE_RETURN_IF_ERROR(WithContext(MakeSslContext(identity, "").status(), chain_file.name()));
  return identity;
}

PemFile FileIn(const Options& options, const char* option, const std::string& path) {
  return {option, path.empty() ? "" : PathFrom(options.dir, path)};
}

absl::StatusOr<std::string> ReadAuthorities(const PemFile& file) {
  if (file.path.empty()) return "";
  LAPSE_ASSIGN_OR_RETURN(const std::vector<Certificate> authorities, ReadCertificates(file));
  return ToPem(authorities);
}

absl::Status CheckServerOptions(const Options& options) {
  if (options.tls_cert_file.empty() && options.tls_key_file.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(options.tls_port != 0 ? "tls-port" : "grpc-tls",
                                                   " needs tls-cert-file and tls-key-file"));
  }
  if (options.tls_ca_file.empty() && options.client_certificates != ClientCertificates::kIgnored) {
    return absl::InvalidArgumentError(
        "checking the certificates of clients needs tls-ca-cert-file: set it, or set "
        "tls-auth-clients no");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TlsFiles> ReadTlsFiles(const Options& options, std::vector<std::string>& warnings) {
  TlsFiles files;
  if (options.serves_tls()) {
    LAPSE_RETURN_IF_ERROR(CheckServerOptions(options));
  } else if (!options.replication_uses_tls()) {
    if (!options.tls_cert_file.empty()) {
      warnings.emplace_back("TLS is off in spite of tls-cert-file: set tls-port or grpc-tls");
    }
    return files;
  }
  const auto file = [&](const char* option, const std::string& path) {
    return FileIn(options, option, path);
  };
  LAPSE_ASSIGN_OR_RETURN(files.server, ReadIdentity(file("tls-cert-file", options.tls_cert_file),
                                                    file("tls-key-file", options.tls_key_file),
                                                    &options.tls_key_passphrase, warnings));
  LAPSE_ASSIGN_OR_RETURN(files.client,
                         ReadIdentity(file("tls-client-cert-file", options.tls_client_cert_file),
                                      file("tls-client-key-file", options.tls_client_key_file),
                                      &options.tls_client_key_passphrase, warnings));
  if (files.client.chain.empty()) files.client = files.server;
  LAPSE_ASSIGN_OR_RETURN(files.authorities,
                         ReadAuthorities(file("tls-ca-cert-file", options.tls_ca_file)));
  files.ciphers = options.tls_ciphers;
  LAPSE_ASSIGN_OR_RETURN(const SslContext context, MakeSslContext({}, ""));
  LAPSE_RETURN_IF_ERROR(LimitCiphers(*context, files.ciphers));
  return files;
}

absl::StatusOr<TlsFiles> ReadEtcdTlsFiles(const Options& options,
                                          std::vector<std::string>& warnings) {
  TlsFiles files;
  LAPSE_ASSIGN_OR_RETURN(
      files.client,
      ReadIdentity(FileIn(options, "etcd-cert-file", options.etcd_cert_file),
                   FileIn(options, "etcd-key-file", options.etcd_key_file), nullptr, warnings));
  LAPSE_ASSIGN_OR_RETURN(files.authorities, ReadAuthorities(FileIn(options, "etcd-ca-cert-file",
                                                                   options.etcd_ca_file)));
  const bool given = !files.authorities.empty() || !files.client.chain.empty();
  if (given && std::ranges::none_of(options.etcd_endpoints, &EtcdEndpoint::tls)) {
    warnings.emplace_back("The certificates for etcd go unused, since no endpoint is https://");
  }
  return files;
}

}  // namespace lapse
