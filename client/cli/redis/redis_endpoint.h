// A server that `lapse import` or `lapse bench` reaches without the SDK: where it is, and with
// which password and certificates.
#pragma once

#include <openssl/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/address.h"
#include "lapse/types.h"

namespace lapse::cli {

inline constexpr const char* kRedisUrlForm = "redis[s]://[[USER:]PASSWORD@]HOST[:PORT][/DB]";

struct RedisEndpoint {
  // As HOST:PORT. Safe to print.
  std::string address() const { return JoinHostPort(server.host, server.port); }

  HostPort server{"127.0.0.1", 6379};
  // Empty means the default user.
  std::string user;
  std::string password;
  // Null means no TLS.
  std::shared_ptr<SSL_CTX> tls;
  // The name that its certificate must have. Empty means its host.
  std::string tls_name;
};

struct SplitUrl {
  // Both parts are empty if `url` has no "://".
  explicit SplitUrl(std::string_view url);

  bool is_redis() const { return is_redis_over_tls() || scheme == "redis" || scheme == "valkey"; }
  bool is_redis_over_tls() const { return scheme == "rediss" || scheme == "valkeys"; }

  std::string scheme;  // In lower case.
  std::string rest;
};

// Reads [[USER:]PASSWORD@]HOST[:PORT][/DB] and REDISCLI_AUTH as redis-cli does, and keeps what they
// leave out. An error is only the reason. It repeats no part of `text`, since a password may be
// anywhere in a URL that is mistyped.
absl::Status ReadEndpoint(absl::string_view text, RedisEndpoint& endpoint,
                          std::optional<uint32_t>& database);

// An error names the option that gave the bad file: `option_prefix`, and then "tls-ca" or the like.
absl::StatusOr<std::shared_ptr<SSL_CTX>> MakeTlsContext(const sdk::TlsOptions& files,
                                                        const std::string& option_prefix);

}  // namespace lapse::cli
