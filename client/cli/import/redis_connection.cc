#include "client/cli/import/redis_connection.h"

#include <hiredis/hiredis.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/lab/interrupt.h"
#include "common/check.h"
#include "common/text.h"

namespace lapse::cli {
namespace {

// The reader shifts all that it holds after each reply, so more at once would be slower.
constexpr size_t kReadBytes = size_t{16} << 10;

void Append(const RedisCommand& command, std::string& request) {
  std::vector<const char*> words;
  std::vector<size_t> sizes;
  for (const std::string& word : command) {
    words.push_back(word.data());
    sizes.push_back(word.size());
  }
  char* bytes = nullptr;
  const auto size = redisFormatCommandArgv(&bytes, std::ssize(words), words.data(), sizes.data());
  LAPSE_CHECK(size > 0);
  request.append(bytes, size);
  redisFreeCommand(bytes);
}

RedisReply Convert(const redisReply& reply) {
  using enum RedisReply::Kind;
  if (reply.type == REDIS_REPLY_NIL) return {};
  if (reply.type == REDIS_REPLY_INTEGER) return {.kind = kInteger, .integer = reply.integer};
  if (reply.type != REDIS_REPLY_ARRAY) {
    return {.kind = reply.type == REDIS_REPLY_ERROR ? kError : kText,
            .text = std::string(reply.str, reply.len)};
  }
  RedisReply array{.kind = kArray};
  array.items.reserve(reply.elements);
  for (size_t i = 0; i < reply.elements; ++i) array.items.push_back(Convert(*reply.element[i]));
  return array;
}

}  // namespace

// Debian's hiredis has no TLS. So it connects, encodes and parses, and OpenSSL moves the bytes.
class RedisConnection::State {
 public:
  State(std::string address, absl::Duration timeout)
      : address_(std::move(address)), timeout_(timeout) {}

  absl::Status Connect(const RedisEndpoint& endpoint) {
    const timeval timeout = absl::ToTimeval(timeout_);
    context_.reset(redisConnectWithTimeout(endpoint.host.c_str(), endpoint.port, timeout));
    LAPSE_RETURN_IF_ERROR(lab::CheckInterrupted());
    LAPSE_CHECK(context_ != nullptr);
    if (context_->err != 0 || redisSetTimeout(context_.get(), timeout) != REDIS_OK) {
      return absl::UnavailableError(
          absl::StrCat("cannot reach the source ", address_, ": ", context_->errstr));
    }
    stream_.reset(BIO_new_socket(context_->fd, BIO_NOCLOSE));
    if (endpoint.tls != nullptr) {
      UseTls(endpoint.tls.get(), endpoint.tls_name.empty() ? endpoint.host : endpoint.tls_name);
    }
    LimitStrings();
    return absl::OkStatus();
  }

  absl::Status Send(std::string_view request) {
    while (!request.empty()) {
      size_t sent = 0;
      LAPSE_RETURN_IF_ERROR(Transfer(
          [&] { return BIO_write_ex(stream_.get(), request.data(), request.size(), &sent); }));
      request.remove_prefix(sent);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<RedisReply> Receive() {
    void* parsed = nullptr;
    while (redisReaderGetReply(context_->reader, &parsed) == REDIS_OK && parsed == nullptr) {
      size_t size = 0;
      LAPSE_RETURN_IF_ERROR(
          Transfer([&] { return BIO_read_ex(stream_.get(), buffer_.data(), kReadBytes, &size); }));
      redisReaderFeed(context_->reader, buffer_.data(), size);
    }
    if (parsed == nullptr) {
      return absl::UnavailableError(absl::StrCat(
          "the source ", address_, " does not answer as a Redis does: ", context_->reader->errstr));
    }
    answered_ = true;
    RedisReply reply = Convert(*static_cast<redisReply*>(parsed));
    freeReplyObject(parsed);
    reply.cut = std::exchange(cut_, false);
    return reply;
  }

  void set_room_bytes(size_t bytes) { room_bytes_ = bytes; }

 private:
  // The handshake is part of the first write.
  void UseTls(SSL_CTX* context, std::string name) {
    stream_.reset(BIO_push(BIO_new_ssl(context, /*client=*/1), stream_.release()));
    BIO_ctrl(stream_.get(), BIO_C_GET_SSL, 0, static_cast<void*>(&tls_));
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls_), name.c_str()) == 1) return;
    SSL_set1_host(tls_, name.c_str());
    SSL_ctrl(tls_, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, name.data());
  }

  // No command reads a collection by bytes, so a reply can be far larger than was planned.
  void LimitStrings() {
    redisReader& reader = *context_->reader;
    usual_ = limited_ = *reader.fn;
    limited_.createString = [](const redisReadTask* task, char* bytes, size_t size) {
      State& state = *static_cast<State*>(task->privdata);
      if (task->type == REDIS_REPLY_STRING) {
        state.cut_ = state.cut_ || size > state.room_bytes_;
        if (state.cut_) size = 0;
        state.room_bytes_ -= size;
      }
      return state.usual_.createString(task, bytes, size);
    };
    reader.fn = &limited_;
    reader.privdata = this;
  }

  absl::Status Transfer(const auto& move_bytes) {
    do {
      LAPSE_RETURN_IF_ERROR(lab::CheckInterrupted());
      ERR_clear_error();
      errno = 0;
      if (move_bytes() == 1) return absl::OkStatus();
    } while (errno == EINTR);
    return Failure(errno);
  }

  absl::Status Failure(int error) const {
    const std::string source = "the source " + address_;
    if (const auto verdict = tls_ == nullptr ? X509_V_OK : SSL_get_verify_result(tls_);
        verdict != X509_V_OK) {
      return absl::UnauthenticatedError(absl::StrCat(
          "the certificate of ", source, " is not trusted: ",
          X509_verify_cert_error_string(verdict), "; see --source-tls-ca and --source-tls-name"));
    }
    const char* advice = "";
    if (!answered_) {
      advice = tls_ == nullptr ? "; if it uses TLS, write rediss://"
                               : "; it may use no TLS, or want another --source-tls-cert";
    }
    if (error == EAGAIN) {
      return absl::DeadlineExceededError(
          absl::StrCat(source, " did not answer within ", absl::FormatDuration(timeout_), advice));
    }
    const char* cause = ERR_reason_error_string(ERR_get_error());
    if (cause == nullptr) cause = error == 0 ? "it hung up" : std::strerror(error);
    return absl::UnavailableError(
        absl::StrCat("lost the connection to ", source, ": ", cause, advice));
  }

  const std::string address_;
  const absl::Duration timeout_;
  // The reader uses these until it is freed.
  redisReplyObjectFunctions usual_{};
  redisReplyObjectFunctions limited_{};
  std::unique_ptr<redisContext, decltype(&redisFree)> context_{nullptr, redisFree};
  std::unique_ptr<BIO, decltype(&BIO_free_all)> stream_{nullptr, BIO_free_all};
  SSL* tls_ = nullptr;  // Part of `stream_`.
  std::array<char, kReadBytes> buffer_{};
  size_t room_bytes_ = 0;
  bool cut_ = false;
  bool answered_ = false;
};

RedisConnection::RedisConnection(std::unique_ptr<State> state) : state_(std::move(state)) {}
RedisConnection::RedisConnection(RedisConnection&&) noexcept = default;
RedisConnection::~RedisConnection() = default;

absl::StatusOr<RedisConnection> RedisConnection::Open(const RedisEndpoint& endpoint,
                                                      absl::Duration timeout) {
  auto state = std::make_unique<State>(endpoint.address(), timeout);
  LAPSE_RETURN_IF_ERROR(state->Connect(endpoint));
  return RedisConnection(std::move(state));
}

absl::StatusOr<std::vector<RedisReply>> RedisConnection::Run(
    const std::vector<RedisCommand>& commands, size_t most_bytes) {
  std::string request;
  for (const RedisCommand& command : commands) Append(command, request);
  LAPSE_RETURN_IF_ERROR(state_->Send(request));
  state_->set_room_bytes(most_bytes);
  std::vector<RedisReply> replies(commands.size());
  for (RedisReply& reply : replies) {
    LAPSE_ASSIGN_OR_RETURN(reply, state_->Receive());
  }
  return replies;
}

}  // namespace lapse::cli
