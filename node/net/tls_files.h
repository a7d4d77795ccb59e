#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "node/config/options.h"

namespace lapse {

struct TlsIdentity {
  std::string chain;  // The certificate, and then its issuers.
  std::string key;    // Not encrypted.
};

// What the `tls-*-file` options name, as clean PEM. What the node has no use for is empty.
struct TlsFiles {
  TlsIdentity server;
  TlsIdentity client;  // What a replica shows to its primary.
  std::string authorities;
  std::string ciphers;  // For TLS 1.2. Empty means the defaults.
};

// Checks all that can be checked without a peer, since gRPC would not say what is wrong.
absl::StatusOr<TlsFiles> ReadTlsFiles(const Options& options, std::vector<std::string>& warnings);

// The same for the `etcd-*-file` options. It has no `server`.
absl::StatusOr<TlsFiles> ReadEtcdTlsFiles(const Options& options,
                                          std::vector<std::string>& warnings);

}  // namespace lapse
