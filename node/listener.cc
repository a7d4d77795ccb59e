#include "node/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <memory>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "node/options/options.h"

namespace lapse {
namespace {

// As Redis's tcp-keepalive: a vanished client is noticed within ten minutes.
constexpr int kKeepAliveIdleSeconds = 300;
constexpr int kKeepAliveProbes = 3;
constexpr std::chrono::milliseconds kPauseAfterFailedAccept{100};
constexpr int kSpareDescriptors = 32;

void Tune(const Descriptor& connection) {
  const auto set = [&](int level, int name, int value) {
    setsockopt(connection.get(), level, name, &value, sizeof value);
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, kKeepAliveIdleSeconds);
  set(IPPROTO_TCP, TCP_KEEPINTVL, kKeepAliveIdleSeconds / kKeepAliveProbes);
  set(IPPROTO_TCP, TCP_KEEPCNT, kKeepAliveProbes);
}

absl::StatusOr<Descriptor> ListenOn(std::string host, int64_t port, const std::string& option) {
  if (host == "*") host = "0.0.0.0";
  if (host == "::*") host = "::";
  const bool ipv6 = host.find(':') != std::string::npos;
  const addrinfo hints{.ai_family = ipv6 ? AF_INET6 : AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), absl::StrCat(port).c_str(), &hints, &found)) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot bind ", Quoted(host), ": ", gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> address(found, freeaddrinfo);
  const std::string name = absl::StrCat(JoinHostPort(host, port), " (", option, ")");

  Descriptor listening(socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (!listening || setsockopt(listening.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      (ipv6 && setsockopt(listening.get(), IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof on) != 0) ||
      bind(listening.get(), address->ai_addr, address->ai_addrlen) != 0 ||
      listen(listening.get(), SOMAXCONN) != 0) {
    const bool in_use = errno == EADDRINUSE;
    absl::Status error = SystemError("listen on", name);
    return in_use ? absl::AlreadyExistsError(error.message()) : error;
  }
  return listening;
}

}  // namespace

absl::StatusOr<Listener> Listener::Open(const std::vector<std::string>& bind, int64_t port,
                                        const std::string& option) {
  Listener listener;
  for (const std::string& address : bind) {
    const bool optional = address.starts_with('-');
    absl::StatusOr<Descriptor> socket = ListenOn(address.substr(optional ? 1 : 0), port, option);
    if (socket.ok()) {
      listener.sockets_.push_back(*std::move(socket));
    } else if (optional && !absl::IsAlreadyExists(socket.status())) {
      spdlog::warn("Skipping an optional address: {}", MessageOf(socket.status()));
    } else {
      return socket.status();
    }
  }
  if (listener.sockets_.empty()) {
    return absl::FailedPreconditionError("no address of bind is available");
  }
  return listener;
}

void Listener::AcceptAll(const std::stop_token& stop,
                         const std::function<void(Descriptor)>& admit) const {
  std::vector<pollfd> watched;
  watched.reserve(sockets_.size());
  for (const Descriptor& socket : sockets_) watched.push_back({socket.get(), POLLIN});
  const std::stop_callback end_poll(stop, [this] {
    for (const Descriptor& socket : sockets_) shutdown(socket.get(), SHUT_RDWR);
  });
  bool failing = false;
  while (!stop.stop_requested()) {
    poll(watched.data(), watched.size(), -1);
    for (const pollfd& socket : watched) {
      if ((socket.revents & POLLIN) == 0) continue;
      Descriptor connection(accept4(socket.fd, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (connection) {
        failing = false;
        Tune(connection);
        admit(std::move(connection));
      } else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
        const absl::Status error = SystemError("accept", "a client");
        if (!std::exchange(failing, true)) spdlog::warn("{}", MessageOf(error));
        std::this_thread::sleep_for(kPauseAfterFailedAccept);
      }
    }
  }
}

std::string PeerAddress(const Descriptor& connection) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (getpeername(connection.get(), address, &size) != 0 ||
      getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return "";
  }
  return JoinHostPort(host.data(), ParseInteger(port.data()).value_or(0));
}

size_t DescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

bool TookSpareDescriptor(const Descriptor& connection) {
  // The kernel gives out the lowest free number.
  return std::cmp_greater_equal(connection.get() + kSpareDescriptors, DescriptorLimit());
}

}  // namespace lapse
