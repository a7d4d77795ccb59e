// What the command line says of an import.
#pragma once

#include <openssl/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace lapse::cli {

struct RedisEndpoint {
  // As HOST:PORT. Safe to print.
  std::string address() const;

  std::string host = "127.0.0.1";
  uint16_t port = 6379;
  // Empty means the default user.
  std::string user;
  std::string password;
  // Null means no TLS.
  std::shared_ptr<SSL_CTX> tls;
  // The name that its certificate must have. Empty means `host`.
  std::string tls_name;
};

struct ImportOptions {
  RedisEndpoint source;
  // Unset means every database.
  std::optional<uint32_t> source_database;
  // Unset means the one with the same number.
  std::optional<uint32_t> target_database;
  bool replace = false;
  bool shard = false;
};

}  // namespace lapse::cli
