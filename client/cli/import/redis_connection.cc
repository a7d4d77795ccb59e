#include "client/cli/import/redis_connection.h"

#include <hiredis/hiredis.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cli/terminal/errors.h"
#include "client/lab/os/interrupt.h"
#include "common/check.h"

namespace lapse::cli {
namespace {

// The reader shifts all that it holds after each reply, so more at once would be slower.
constexpr size_t kReadBytes = size_t{16} << 10;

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

RedisConnection::RedisConnection(Socket socket, std::string name)
    : socket_(std::move(socket)),
      name_(std::move(name)),
      reader_(redisReaderCreate(), redisReaderFree) {
  LAPSE_CHECK(reader_ != nullptr);
  // No command reads a collection by bytes, so a reply can be far larger than was planned.
  static const auto kCreateString = reader_->fn->createString;
  static redisReplyObjectFunctions limited = *reader_->fn;
  limited.createString = [](const redisReadTask* task, char* bytes, size_t size) {
    RedisConnection& self = *static_cast<RedisConnection*>(task->privdata);
    if (task->type == REDIS_REPLY_STRING) {
      self.cut_ = self.cut_ || size > self.room_bytes_;
      if (self.cut_) size = 0;
      self.room_bytes_ -= size;
    }
    return kCreateString(task, bytes, size);
  };
  reader_->fn = &limited;
}

absl::StatusOr<RedisConnection> RedisConnection::Open(const RedisEndpoint& endpoint,
                                                      absl::Duration timeout) {
  const std::string name = "the source " + endpoint.address();
  absl::StatusOr<Socket> socket =
      Socket::Connect(endpoint, timeout,
                      {.server = name, .trust_options = "--source-tls-ca and --source-tls-name"});
  LAPSE_RETURN_IF_ERROR(lab::CheckInterrupted());
  LAPSE_RETURN_IF_ERROR(socket.status());
  return RedisConnection(*std::move(socket), name);
}

absl::StatusOr<std::vector<RedisReply>> RedisConnection::Run(
    const std::vector<RedisCommand>& commands, size_t most_bytes) {
  ByteBuffer request;
  for (const RedisCommand& command : commands) request.Append(Encode(command));
  while (!request.empty()) {
    LAPSE_RETURN_IF_ERROR(lab::CheckInterrupted());
    LAPSE_RETURN_IF_ERROR(Advised(socket_.Write(request)));
  }
  room_bytes_ = most_bytes;
  std::vector<RedisReply> replies(commands.size());
  for (RedisReply& reply : replies) {
    LAPSE_ASSIGN_OR_RETURN(reply, Receive());
  }
  return replies;
}

absl::StatusOr<RedisReply> RedisConnection::Receive() {
  reader_->privdata = this;
  void* parsed = nullptr;
  while (redisReaderGetReply(reader_.get(), &parsed) == REDIS_OK && parsed == nullptr) {
    LAPSE_RETURN_IF_ERROR(lab::CheckInterrupted());
    LAPSE_RETURN_IF_ERROR(Advised(socket_.Read(input_, kReadBytes)));
    redisReaderFeed(reader_.get(), input_.data(), input_.size());
    input_.Clear();
  }
  if (parsed == nullptr) {
    return absl::UnavailableError(
        absl::StrCat(name_, " does not answer as a Redis does: ", reader_->errstr));
  }
  answered_ = true;
  RedisReply reply = Convert(*static_cast<redisReply*>(parsed));
  freeReplyObject(parsed);
  reply.cut = std::exchange(cut_, false);
  return reply;
}

// A failure before the first answer is often a mistake about TLS.
absl::Status RedisConnection::Advised(absl::Status status) const {
  if (status.ok() || answered_ || absl::IsUnauthenticated(status)) return status;
  return WithAdvice(status, socket_.uses_tls()
                                ? "it may use no TLS, or want another --source-tls-cert"
                                : "if it uses TLS, write rediss://");
}

}  // namespace lapse::cli
