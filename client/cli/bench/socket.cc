#include "client/cli/bench/socket.h"

#include <hiredis/hiredis.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <cerrno>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "common/check.h"

namespace lapse::cli::bench {
namespace {

// More than a TLS record, so that OpenSSL keeps back no bytes of which epoll cannot tell.
constexpr size_t kSocketReadBytes = size_t{64} << 10;

}  // namespace

absl::StatusOr<Socket> Socket::Connect(const RedisEndpoint& endpoint, absl::Duration timeout) {
  Socket socket;
  socket.address_ = endpoint.address();
  socket.timeout_ = timeout;
  const timeval limit = absl::ToTimeval(timeout);
  std::unique_ptr<redisContext, decltype(&redisFree)> context(
      redisConnectWithTimeout(endpoint.host.c_str(), endpoint.port, limit), redisFree);
  LAPSE_CHECK(context != nullptr);
  if (context->err != 0 || redisSetTimeout(context.get(), limit) != REDIS_OK) {
    return absl::UnavailableError(
        absl::StrCat("cannot reach ", socket.address_, ": ", context->errstr));
  }
  socket.descriptor_ = Descriptor(redisFreeKeepFd(context.release()));
  socket.stream_.reset(BIO_new_socket(socket.descriptor(), BIO_NOCLOSE));
  if (endpoint.tls == nullptr) return socket;

  // The handshake is part of the first write.
  BIO* const tls = BIO_new_ssl(endpoint.tls.get(), /*client=*/1);
  socket.stream_.reset(BIO_push(tls, socket.stream_.release()));
  BIO_ctrl(tls, BIO_C_GET_SSL, 0, static_cast<void*>(&socket.tls_));
  std::string host = endpoint.host;
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(socket.tls_), host.c_str()) != 1) {
    SSL_set1_host(socket.tls_, host.c_str());
    SSL_ctrl(socket.tls_, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, host.data());
  }
  return socket;
}

void Socket::StopWaiting() {
  LAPSE_CHECK(BIO_socket_nbio(descriptor(), 1) == 1);
  waits_ = false;
}

absl::Status Socket::Write(ByteBuffer& bytes) {
  errno = 0;
  for (size_t sent = 0; !bytes.empty(); bytes.Consume(sent)) {
    if (BIO_write_ex(stream_.get(), bytes.data(), bytes.size(), &sent) != 1) return Outcome();
  }
  return absl::OkStatus();
}

absl::Status Socket::Read(ByteBuffer& bytes) {
  errno = 0;
  size_t size = 0;
  if (BIO_read_ex(stream_.get(), bytes.Room(kSocketReadBytes), kSocketReadBytes, &size) != 1) {
    return Outcome();
  }
  bytes.Commit(size);
  return absl::OkStatus();
}

absl::Status Socket::Outcome() const {
  const int error = errno;
  const bool blocked = BIO_should_retry(stream_.get()) != 0;
  if (blocked && (!waits_ || error == EINTR)) return absl::OkStatus();
  if (const auto verdict = tls_ == nullptr ? X509_V_OK : SSL_get_verify_result(tls_);
      verdict != X509_V_OK) {
    return absl::UnauthenticatedError(absl::StrCat(
        "the certificate of ", address_,
        " is not trusted: ", X509_verify_cert_error_string(verdict), "; see --tls-ca"));
  }
  if (blocked) {
    return absl::DeadlineExceededError(
        absl::StrCat(address_, " did not answer within ", absl::FormatDuration(timeout_)));
  }
  const char* cause = ERR_reason_error_string(ERR_get_error());
  if (cause == nullptr) cause = error == 0 ? "it hung up" : std::strerror(error);
  return absl::UnavailableError(absl::StrCat("lost the connection to ", address_, ": ", cause));
}

}  // namespace lapse::cli::bench
