// A connection is a socket, and a batch is a pipeline.
#include <sys/epoll.h>

#include <array>
#include <cerrno>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/cli/bench/dialect.h"
#include "client/cli/bench/transport.h"
#include "client/cli/redis/socket.h"
#include "client/cli/terminal/errors.h"
#include "common/check.h"
#include "common/text.h"

namespace lapse::cli::bench {
namespace {

constexpr size_t kLongestGreeting = 4096;
// More than a TLS record, so that OpenSSL keeps back no bytes of which epoll cannot tell.
constexpr size_t kSocketReadBytes = size_t{64} << 10;

absl::StatusOr<std::string> AskForLine(Socket& socket, const std::string& request) {
  ByteBuffer bytes;
  bytes.Append(request);
  while (!bytes.empty()) {
    LAPSE_RETURN_IF_ERROR(socket.Write(bytes));
  }
  while (bytes.view().find('\n') == std::string_view::npos && bytes.size() < kLongestGreeting) {
    LAPSE_RETURN_IF_ERROR(socket.Read(bytes, kSocketReadBytes));
  }
  return std::string(bytes.view().substr(0, bytes.view().find("\r\n")));
}

absl::Status Greet(Socket& socket, const Greeting& greeting, const std::string& address) {
  constexpr const char* kAdvice = "check that the port has this protocol, and TLS or none";
  const absl::StatusOr<std::string> line = AskForLine(socket, greeting.request);
  if (absl::IsUnauthenticated(line.status())) return line.status();
  if (!line.ok()) return WithAdvice(line.status(), kAdvice);
  if (*line == greeting.answer) return absl::OkStatus();
  if (!line->starts_with('-') || line->starts_with("-ERR unknown command")) {
    return absl::UnavailableError(absl::StrCat(address, " gave a strange answer; ", kAdvice));
  }
  // What it quotes may be the password.
  const std::string error = line->substr(1, line->find_first_of("'`") - 1);
  const bool denied = error.starts_with("NOAUTH") || error.starts_with("WRONGPASS");
  return {denied ? absl::StatusCode::kUnauthenticated : absl::StatusCode::kFailedPrecondition,
          absl::StrCat(address, " refused: ", error)};
}

class TextTransport final : public Transport {
 public:
  TextTransport(const Dialect& dialect, const Data& data)
      : dialect_(dialect), encoder_(data, [&](const auto& key, const auto& value) {
          return dialect.format(key, value, data.ttl);
        }) {}

  absl::Status AddLink(const RedisEndpoint& endpoint, const sdk::ClientOptions& client) {
    const Socket::Names names{.server = endpoint.address(), .trust_options = "--tls-ca"};
    LAPSE_ASSIGN_OR_RETURN(Socket socket, Socket::Connect(endpoint, client.timeout, names));
    for (const Greeting& greeting : dialect_.greetings(endpoint, client.database)) {
      LAPSE_RETURN_IF_ERROR(Greet(socket, greeting, names.server));
    }
    socket.StopWaiting();
    links_.push_back({.socket = std::move(socket)});
    return Register(EPOLL_CTL_ADD, links_.size() - 1);
  }

  absl::Status Send(size_t connection, std::span<const Request> batch) override {
    Link& link = links_[connection];
    link.unanswered = batch;
    encoder_.Append(batch, link.output);
    return Flush(connection);
  }

  absl::Status Poll(absl::Duration patience, Listener& listener) override {
    const timespec timeout = absl::ToTimespec(patience);
    const int count = epoll_pwait2(epoll_.get(), events_.data(), events_.size(), &timeout, nullptr);
    if (count < 0) return errno == EINTR ? absl::OkStatus() : SystemError("wait for", "replies");
    for (const epoll_event& event : std::span(events_).first(count)) {
      const size_t connection = event.data.u64;
      Link& link = links_[connection];
      const bool was_busy = link.busy();
      if (event.events != EPOLLOUT) {
        LAPSE_RETURN_IF_ERROR(Receive(link, listener));
      }
      LAPSE_RETURN_IF_ERROR(Flush(connection));
      if (was_busy && !link.busy()) listener.OnIdle(connection);
    }
    return absl::OkStatus();
  }

 private:
  struct Link {
    // A server may refuse a value before all of it is sent.
    bool busy() const { return !unanswered.empty() || !output.empty(); }

    Socket socket;
    ByteBuffer output;
    ByteBuffer input;
    std::span<const Request> unanswered;
    bool awaits_room = false;
  };

  absl::Status Register(int operation, size_t connection) {
    const Link& link = links_[connection];
    epoll_event event{.events = link.awaits_room ? EPOLLIN | EPOLLOUT : EPOLLIN,
                      .data = {.u64 = connection}};
    if (epoll_ctl(epoll_.get(), operation, link.socket.descriptor(), &event) == 0) return {};
    return SystemError("watch", "a connection");
  }

  absl::Status Flush(size_t connection) {
    Link& link = links_[connection];
    LAPSE_RETURN_IF_ERROR(link.socket.Write(link.output));
    const bool full = !link.output.empty();
    if (std::exchange(link.awaits_room, full) == full) return absl::OkStatus();
    return Register(EPOLL_CTL_MOD, connection);
  }

  absl::Status Receive(Link& link, Listener& listener) {
    LAPSE_RETURN_IF_ERROR(link.socket.Read(link.input, kSocketReadBytes));
    while (!link.input.empty()) {
      if (link.unanswered.empty()) {
        return absl::InternalError("the server sent " + Quoted(link.input.view()) + " unasked");
      }
      LAPSE_ASSIGN_OR_RETURN(const std::optional<Reply> reply, dialect_.TakeReply(link.input));
      if (!reply.has_value()) break;
      listener.OnReply(link.unanswered.front(), *reply);
      link.unanswered = link.unanswered.subspan(1);
    }
    return absl::OkStatus();
  }

  const Dialect& dialect_;
  const Encoder encoder_;
  const Descriptor epoll_{epoll_create1(EPOLL_CLOEXEC)};
  // Few, so that a server has new requests before all its replies have been read.
  std::array<epoll_event, 16> events_{};
  std::vector<Link> links_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Transport>> ConnectOverText(const sdk::ClientOptions& client,
                                                           const Options& options) {
  auto transport = std::make_unique<TextTransport>(DialectOf(options.protocol), options.data);
  for (size_t i = 0; i < options.load.connections; ++i) {
    LAPSE_RETURN_IF_ERROR(transport->AddLink(options.endpoint, client));
  }
  return transport;
}

}  // namespace lapse::cli::bench
