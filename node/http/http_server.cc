#include "node/http/http_server.h"

#include <httplib.h>
#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "common/clock.h"
#include "common/mutex.h"
#include "common/text.h"
#include "node/core/threads.h"
#include "node/http/dashboard.h"
#include "node/metrics/exposition.h"
#include "node/metrics/reports.h"

// httplib parses requests and writes responses, but the connections are kept here. Its own server
// limits neither their number, nor a request's size or time, so a few idle ones would block it.
namespace lapse {
namespace {

constexpr size_t kMaxConnections = 64;
constexpr size_t kMaxRequestBytes = size_t{16} << 10;
constexpr absl::Duration kRequestTime = absl::Seconds(5);
constexpr absl::Duration kResponseTime = absl::Seconds(30);
constexpr const char* kPlainText = "text/plain; charset=utf-8";

// A connection that carries one request, within those limits.
class Exchange final : public httplib::Stream {
 public:
  explicit Exchange(int socket) : socket_(socket) { Allow(kRequestTime); }

  // It reads ahead, since httplib asks for one byte at a time.
  ssize_t read(char* bytes, size_t size) override {
    if (unread_.empty() && !Receive()) return -1;
    const size_t count = unread_.copy(bytes, size);
    unread_.remove_prefix(count);
    return static_cast<ssize_t>(count);
  }

  ssize_t write(const char* bytes, size_t size) override {
    if (!std::exchange(responding_, true)) Allow(kResponseTime);
    for (std::string_view rest(bytes, size); !rest.empty();) {
      if (!Await(POLLOUT)) return -1;
      const ssize_t count = send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL);
      if (count < 0 && errno != EAGAIN) return -1;
      rest.remove_prefix(std::max<ssize_t>(count, 0));
    }
    return static_cast<ssize_t>(size);
  }

  // Closing with input unread would reset the connection, and the response could be lost.
  void Finish() {
    shutdown(socket_, SHUT_WR);
    if (!responding_) return;
    Allow(kRequestTime);
    received_bytes_ = 0;
    while (Receive()) {
    }
  }

  bool is_readable() const override { return true; }
  bool is_writable() const override { return true; }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  // httplib would refuse a descriptor that is too high for select(), though it makes no use of it.
  socket_t socket() const override { return 0; }

 private:
  void Allow(absl::Duration time) { deadline_ = SystemClock().Monotonic() + time; }

  bool Await(int16_t event) const {
    pollfd watched{socket_, event};
    while (true) {
      const int64_t left_ms = absl::ToInt64Milliseconds(deadline_ - SystemClock().Monotonic());
      if (left_ms <= 0) return false;
      if (poll(&watched, 1, static_cast<int>(left_ms)) > 0) return true;
    }
  }

  bool Receive() {
    const std::span room = std::span(request_).subspan(received_bytes_);
    if (room.empty() || !Await(POLLIN)) return false;
    const ssize_t count = recv(socket_, room.data(), room.size(), 0);
    if (count <= 0) return false;
    received_bytes_ += count;
    unread_ = {room.data(), static_cast<size_t>(count)};
    return true;
  }

  const int socket_;
  absl::Duration deadline_;
  std::array<char, kMaxRequestBytes> request_{};
  size_t received_bytes_ = 0;
  std::string_view unread_;
  bool responding_ = false;
};

class Routes final : private httplib::Server {
 public:
  Routes(Node& node, Dashboard& dashboard) : node_(node), dashboard_(dashboard) {
    set_default_headers({{"Content-Security-Policy",
                          "default-src 'none'; script-src 'self'; style-src 'self'; "
                          "img-src 'self' data:; connect-src 'self'; base-uri 'none'; "
                          "form-action 'none'; frame-ancestors 'none'"},
                         {"X-Content-Type-Options", "nosniff"},
                         {"Cache-Control", "no-store"}});
    // This comes before a body would be read.
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      Route(request, response);
      return HandlerResponse::Handled;
    });
  }

  void Serve(Exchange& exchange) {
    bool closed = false;
    process_request(exchange, /*close_connection=*/true, closed, [](httplib::Request& request) {
      // Either would let a short request cost much: Brotli's best, or a page many times over.
      request.headers.erase("Accept-Encoding");
      request.ranges.clear();
    });
  }

 private:
  static void Say(httplib::Response& response, int status, std::string_view line) {
    response.status = status;
    response.set_content(std::string(line) + "\n", kPlainText);
  }

  void Route(const httplib::Request& request, httplib::Response& response) {
    if (request.method != "GET" && request.method != "HEAD") {
      response.set_header("Allow", "GET, HEAD");
      Say(response, 405, "only GET and HEAD are served");
    } else if (request.path == "/healthz") {
      Say(response, 200, "ok");
    } else if (request.path == "/readyz") {
      const absl::Status ready = CheckReady(node_);
      Say(response, ready.ok() ? 200 : 503, ready.ok() ? "ok" : MessageOf(ready));
    } else if (request.path == "/metrics") {
      const MutexLock lock(scrape_mutex_);
      response.set_content(Exposition(node_), kExpositionType);
    } else if (const std::optional<Page> page = dashboard_.Get(request.path)) {
      response.set_content(page->body, page->content_type);
    } else {
      Say(response, 404, "there is no such page: try /, /metrics, /healthz or /readyz");
    }
  }

  Node& node_;
  Dashboard& dashboard_;
  Mutex scrape_mutex_;  // So that scrapes take one core at most.
};

// Gives each connection a thread. For the thread that accepts them.
class Visits {
 public:
  Visits(Node& node, Dashboard& dashboard) : routes_(node, dashboard) {}

  void Admit(Descriptor socket) {
    if (TookSpareDescriptor(socket)) return;
    visits_.remove_if([](const Visit& visit) { return visit.over.load(); });
    // The oldest gives way, so that idle connections cannot keep a health check out.
    if (visits_.size() == kMaxConnections) visits_.pop_front();
    Visit& visit = visits_.emplace_back();
    visit.socket = std::move(socket);
    try {
      visit.thread = StartThread("http", [this, &visit](const auto& stop) { Run(visit, stop); });
    } catch (const std::system_error& error) {
      spdlog::debug("Closing an HTTP connection, for want of a thread: {}", error.what());
      visits_.pop_back();
    }
  }

 private:
  struct Visit {
    Descriptor socket;
    std::atomic<bool> over = false;
    std::jthread thread;
  };

  void Run(Visit& visit, const std::stop_token& stop) {
    const Descriptor socket = std::move(visit.socket);
    const std::stop_callback hang_up(stop, [&] { shutdown(socket.get(), SHUT_RDWR); });
    Exchange exchange(socket.get());
    try {
      routes_.Serve(exchange);
    } catch (const std::exception& error) {
      spdlog::debug("Closing an HTTP connection: {}", Printable(error.what()));
    }
    exchange.Finish();
    visit.over = true;
  }

  Routes routes_;
  std::list<Visit> visits_;  // Oldest first.
};

}  // namespace

std::jthread StartHttpServer(Node& node, Dashboard& dashboard, Listener listener) {
  const auto shared = std::make_shared<Listener>(std::move(listener));
  return StartThread("accept", [&node, &dashboard, shared](const std::stop_token& stop) {
    Visits visits(node, dashboard);
    shared->AcceptAll(stop, [&](Descriptor socket) { visits.Admit(std::move(socket)); });
  });
}

}  // namespace lapse
