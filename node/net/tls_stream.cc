#include "node/net/tls_stream.h"

#include <openssl/err.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <cerrno>
#include <utility>

#include "common/check.h"

namespace lapse {
namespace {

constexpr int kRecordBytes = SSL3_RT_MAX_PLAIN_LENGTH;

ssize_t FailWith(int error) {
  errno = error;
  return -1;
}

}  // namespace

absl::StatusOr<SslContext> TlsStream::MakeContext(const TlsFiles& files,
                                                  ClientCertificates clients) {
  LAPSE_ASSIGN_OR_RETURN(SslContext owner, MakeSslContext(files.server, files.authorities));
  SSL_CTX* context = owner.get();
  LAPSE_RETURN_IF_ERROR(LimitCiphers(*context, files.ciphers));
  // Without renegotiation no write waits for input. A request that is cut short never runs, so a
  // client need not announce its end.
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                SSL_MODE_RELEASE_BUFFERS);
  // Or a client that sends records without data could keep the thread in one read.
  SSL_CTX_clear_mode(context, SSL_MODE_AUTO_RETRY);
  // Clients resume with tickets, which cost the node no memory. That needs some id.
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  constexpr unsigned char kSessionId = 1;
  SSL_CTX_set_session_id_context(context, &kSessionId, 1);
  if (clients != ClientCertificates::kIgnored) {
    const bool required = clients == ClientCertificates::kRequired;
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | (required ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0),
                       nullptr);
  }
  return owner;
}

std::unique_ptr<TlsStream> TlsStream::Accept(SSL_CTX& context, int socket,
                                             std::string_view plain_refusal) {
  Ssl ssl(SSL_new(&context));
  if (ssl == nullptr || SSL_set_fd(ssl.get(), socket) != 1) return nullptr;
  SSL_set_accept_state(ssl.get());
  return std::make_unique<TlsStream>(std::move(ssl), plain_refusal);
}

TlsStream::TlsStream(Ssl ssl, std::string_view plain_refusal)
    : ssl_(std::move(ssl)), plain_refusal_(plain_refusal) {}

ssize_t TlsStream::Greet() {
  const int socket = SSL_get_fd(ssl_.get());
  char first = 0;
  const ssize_t count = recv(socket, &first, 1, MSG_PEEK);
  if (count <= 0) return count;
  state_ = first == SSL3_RT_HANDSHAKE ? State::kHandshaking : State::kRefused;
  if (refused()) send(socket, plain_refusal_.data(), plain_refusal_.size(), MSG_NOSIGNAL);
  return count;
}

ssize_t TlsStream::Receive(std::span<char> room) {
  LAPSE_CHECK(room.size() >= kRecordBytes);
  must_flush_ = false;
  if (state_ == State::kNew) {
    if (const ssize_t count = Greet(); count <= 0) return count;
  }
  if (state_ == State::kRefused || state_ == State::kEnded) {
    const ssize_t count = recv(SSL_get_fd(ssl_.get()), room.data(), room.size(), 0);
    return count > 0 ? FailWith(EAGAIN) : count;
  }
  ERR_clear_error();
  if (state_ == State::kHandshaking) {
    if (const int result = SSL_do_handshake(ssl_.get()); result != 1) return OnNoInput(result);
    state_ = State::kOpen;
  }
  // One record a turn, so that neither a failure nor an end is found behind bytes to return.
  const int count = SSL_read(ssl_.get(), room.data(), kRecordBytes);
  return count > 0 ? count : OnNoInput(count);
}

ssize_t TlsStream::OnNoInput(int result) {
  const int error = SSL_get_error(ssl_.get(), result);
  must_flush_ = error == SSL_ERROR_WANT_WRITE;
  if (must_flush_ || error == SSL_ERROR_WANT_READ) return FailWith(EAGAIN);
  if (error == SSL_ERROR_ZERO_RETURN) return 0;
  if (error == SSL_ERROR_SSL) {
    // Any stranger can cause this, so it is shown only on request.
    spdlog::debug("Closing a connection whose TLS failed: {}", TakeTlsError());
  }
  state_ = state_ == State::kHandshaking ? State::kRefused : State::kEnded;
  return FailWith(refused() ? EAGAIN : EPROTO);
}

ssize_t TlsStream::Send(std::string_view bytes) {
  if (state_ != State::kOpen) return FailWith(EPIPE);
  ERR_clear_error();
  size_t sent = 0;
  while (sent < bytes.size()) {
    size_t count = 0;
    if (SSL_write_ex(ssl_.get(), bytes.data() + sent, bytes.size() - sent, &count) == 1) {
      sent += count;
    } else if (SSL_get_error(ssl_.get(), 0) == SSL_ERROR_WANT_WRITE) {
      break;
    } else {
      state_ = State::kEnded;
      return FailWith(EPIPE);
    }
  }
  return sent > 0 ? static_cast<ssize_t>(sent) : FailWith(EAGAIN);
}

void TlsStream::End() {
  if (std::exchange(state_, State::kEnded) == State::kOpen) SSL_shutdown(ssl_.get());
  must_flush_ = false;
}

}  // namespace lapse
