#include "client/cli/redis/socket.h"

#include <hiredis/hiredis.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/check.h"

namespace lapse::cli {

// Debian's hiredis has no TLS. So it only connects, and OpenSSL moves the bytes.
absl::StatusOr<Socket> Socket::Connect(const RedisEndpoint& endpoint, absl::Duration timeout,
                                       Names names) {
  Socket socket;
  socket.names_ = std::move(names);
  socket.timeout_ = timeout;
  const timeval limit = absl::ToTimeval(timeout);
  std::unique_ptr<redisContext, decltype(&redisFree)> context(
      redisConnectWithTimeout(endpoint.server.host.c_str(), endpoint.server.port, limit),
      redisFree);
  LAPSE_CHECK(context != nullptr);
  if (context->err != 0 || redisSetTimeout(context.get(), limit) != REDIS_OK) {
    return absl::UnavailableError(
        absl::StrCat("cannot reach ", socket.names_.server, ": ", context->errstr));
  }
  socket.descriptor_ = Descriptor(redisFreeKeepFd(context.release()));
  socket.stream_.reset(BIO_new_socket(socket.descriptor(), BIO_NOCLOSE));
  if (endpoint.tls != nullptr) {
    socket.StartTls(endpoint.tls.get(),
                    endpoint.tls_name.empty() ? endpoint.server.host : endpoint.tls_name);
  }
  return socket;
}

// The handshake is part of the first write.
void Socket::StartTls(SSL_CTX* context, std::string name) {
  stream_.reset(BIO_push(BIO_new_ssl(context, /*client=*/1), stream_.release()));
  BIO_ctrl(stream_.get(), BIO_C_GET_SSL, 0, static_cast<void*>(&tls_));
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls_), name.c_str()) == 1) return;
  SSL_set1_host(tls_, name.c_str());
  SSL_ctrl(tls_, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, name.data());
}

void Socket::StopWaiting() {
  LAPSE_CHECK(BIO_socket_nbio(descriptor(), 1) == 1);
  waits_ = false;
}

absl::Status Socket::Write(ByteBuffer& bytes) {
  if (bytes.empty()) return absl::OkStatus();
  ERR_clear_error();
  errno = 0;
  size_t sent = 0;
  if (BIO_write_ex(stream_.get(), bytes.data(), bytes.size(), &sent) != 1) return Outcome();
  bytes.Consume(sent);
  return absl::OkStatus();
}

absl::Status Socket::Read(ByteBuffer& bytes, size_t most_bytes) {
  char* const room = bytes.Room(most_bytes);
  ERR_clear_error();
  errno = 0;
  size_t size = 0;
  if (BIO_read_ex(stream_.get(), room, most_bytes, &size) != 1) return Outcome();
  bytes.Commit(size);
  return absl::OkStatus();
}

absl::Status Socket::Outcome() const {
  const int error = errno;
  const bool blocked = BIO_should_retry(stream_.get()) != 0;
  if (error == EINTR || (blocked && !waits_)) return absl::OkStatus();
  if (const auto verdict = tls_ == nullptr ? X509_V_OK : SSL_get_verify_result(tls_);
      verdict != X509_V_OK) {
    return absl::UnauthenticatedError(
        absl::StrCat("the certificate of ", names_.server, " is not trusted: ",
                     X509_verify_cert_error_string(verdict), "; see ", names_.trust_options));
  }
  if (blocked) {
    return absl::DeadlineExceededError(
        absl::StrCat(names_.server, " did not answer within ", absl::FormatDuration(timeout_)));
  }
  const char* cause = ERR_reason_error_string(ERR_get_error());
  if (cause == nullptr) cause = error == 0 ? "it hung up" : std::strerror(error);
  return absl::UnavailableError(
      absl::StrCat("lost the connection to ", names_.server, ": ", cause));
}

}  // namespace lapse::cli
