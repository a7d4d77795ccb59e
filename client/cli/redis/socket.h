#pragma once

#include <openssl/bio.h>

#include <cstddef>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/cli/redis/redis_endpoint.h"
#include "common/byte_buffer.h"
#include "common/descriptor.h"

namespace lapse::cli {

// A TCP connection, with or without TLS. Its calls wait, up to the timeout, until StopWaiting().
// UNAUTHENTICATED means that the server's certificate is not trusted.
class Socket {
 public:
  // What its errors call the server, and the options that say which certificates to trust.
  struct Names {
    std::string server;
    std::string trust_options;
  };

  static absl::StatusOr<Socket> Connect(const RedisEndpoint& endpoint, absl::Duration timeout,
                                        Names names);

  // From now on its calls move only the bytes that can be moved at once.
  void StopWaiting();

  // Each tries once, and may move nothing, as when a signal arrives. Write() takes from `bytes`
  // what it sends, and Read() appends.
  absl::Status Write(ByteBuffer& bytes);
  absl::Status Read(ByteBuffer& bytes, size_t most_bytes);

  bool uses_tls() const { return tls_ != nullptr; }
  int descriptor() const { return descriptor_.get(); }

 private:
  Socket() = default;

  void StartTls(SSL_CTX* context, std::string name);
  // Of a read or write that moved nothing.
  absl::Status Outcome() const;

  Names names_;
  absl::Duration timeout_;
  bool waits_ = true;
  Descriptor descriptor_;
  std::unique_ptr<BIO, decltype(&BIO_free_all)> stream_{nullptr, BIO_free_all};
  SSL* tls_ = nullptr;  // Part of `stream_`.
};

}  // namespace lapse::cli
