#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "node/net/openssl.h"
#include "node/net/tls_files.h"

namespace lapse {

// The server's end of TLS on a non-blocking socket, which must outlive it. It holds back no input,
// so the socket's readiness tells when there is more.
class TlsStream {
 public:
  static absl::StatusOr<SslContext> MakeContext(const TlsFiles& files, ClientCertificates clients);
  // Null if memory has run out. A client that does not speak TLS is sent `plain_refusal`.
  static std::unique_ptr<TlsStream> Accept(SSL_CTX& context, int socket,
                                           std::string_view plain_refusal);

  TlsStream(Ssl ssl, std::string_view plain_refusal);
  TlsStream(const TlsStream&) = delete;
  TlsStream& operator=(const TlsStream&) = delete;
  ~TlsStream() { End(); }

  // As recv(). It also runs the handshake. Requires: room for a whole record, 16 KiB.
  ssize_t Receive(std::span<char> room);
  // As send(). The next call must begin with the bytes that this one left.
  ssize_t Send(std::string_view bytes);
  // Tells the client that no more is coming. From then on its input is discarded.
  void End();

  // Whether Receive() waits for the socket to be writable, and not for input.
  bool must_flush() const { return must_flush_; }
  // Whether the handshake failed. The client has been sent the reason, and its input is discarded.
  bool refused() const { return state_ == State::kRefused; }

 private:
  enum class State : uint8_t { kNew, kHandshaking, kOpen, kRefused, kEnded };

  // Looks at the first byte. As recv().
  ssize_t Greet();
  // What Receive() returns after OpenSSL has given `result` and no bytes.
  ssize_t OnNoInput(int result);

  Ssl ssl_;
  std::string_view plain_refusal_;
  State state_ = State::kNew;
  bool must_flush_ = false;
};

}  // namespace lapse
