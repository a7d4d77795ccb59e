#pragma once

#include <openssl/bio.h>

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/cli/import/options.h"
#include "common/byte_buffer.h"
#include "common/descriptor.h"

namespace lapse::cli::bench {

// A TCP connection, with or without TLS. Its calls wait, up to the timeout, until StopWaiting().
class Socket {
 public:
  static absl::StatusOr<Socket> Connect(const RedisEndpoint& endpoint, absl::Duration timeout);

  // From now on its calls move only the bytes that can be moved at once.
  void StopWaiting();

  // Takes from `bytes` what it sends.
  absl::Status Write(ByteBuffer& bytes);
  absl::Status Read(ByteBuffer& bytes);

  int descriptor() const { return descriptor_.get(); }

 private:
  Socket() = default;

  // Of a read or write that moved nothing.
  absl::Status Outcome() const;

  std::string address_;
  absl::Duration timeout_;
  bool waits_ = true;
  Descriptor descriptor_;
  std::unique_ptr<BIO, decltype(&BIO_free_all)> stream_{nullptr, BIO_free_all};
  SSL* tls_ = nullptr;  // Part of `stream_`.
};

}  // namespace lapse::cli::bench
