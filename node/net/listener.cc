#include "node/net/listener.h"

#include <grp.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <climits>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/address.h"
#include "common/check.h"
#include "common/text.h"
#include "node/config/options.h"

namespace lapse {
namespace {

constexpr int kLongestKeepAliveSeconds = 32767;  // The kernel takes no more.
constexpr int kKeepAliveProbes = 3;
constexpr std::chrono::milliseconds kPauseAfterFailedAccept{100};
constexpr int kSpareDescriptors = 32;

void SetOption(const Descriptor& connection, int level, int name, int value) {
  setsockopt(connection.get(), level, name, &value, sizeof value);
}

std::string NameOf(const sockaddr_storage& address) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(reinterpret_cast<const sockaddr*>(&address), sizeof address, host.data(), host.size(),
              port.data(), port.size(), NI_NUMERICHOST | NI_NUMERICSERV);
  return JoinHostPort(host.data(), ParseInteger(port.data()).value_or(0));
}

// Whether it is what a node that was killed has left behind.
bool IsAbandoned(const sockaddr_un& address) {
  struct stat file{};
  if (lstat(address.sun_path, &file) != 0 || !S_ISSOCK(file.st_mode)) return false;
  const Descriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  return connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 &&
         errno == ECONNREFUSED;
}

absl::Status SetAccess(const std::string& path, const Options& options) {
  if (const std::string& name = options.unix_socket_group; !name.empty()) {
    const group* found = getgrnam(name.c_str());  // NOLINT(concurrency-mt-unsafe): no thread yet.
    if (found == nullptr) {
      return absl::NotFoundError("unixsocketgroup: there is no group " + Quoted(name));
    }
    if (chown(path.c_str(), -1, found->gr_gid) != 0) return SystemError("apply", "unixsocketgroup");
  }
  if (options.unix_socket_mode != 0 && chmod(path.c_str(), options.unix_socket_mode) != 0) {
    return SystemError("apply", "unixsocketperm");
  }
  return absl::OkStatus();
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

absl::StatusOr<Listener> Listener::OpenUnix(const std::string& path, const Options& options) {
  const std::string name = Quoted(path, PATH_MAX) + " (unixsocket)";
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) {
    return absl::InvalidArgumentError(absl::StrCat("cannot listen on ", name,
                                                   ": the path may have ",
                                                   sizeof address.sun_path - 1, " bytes at most"));
  }
  path.copy(address.sun_path, path.size());
  if (IsAbandoned(address)) unlink(path.c_str());
  Descriptor listening(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!listening ||
      bind(listening.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return SystemError("listen on", name);
  }
  Listener listener;
  listener.socket_file_.reset(new std::string(path));
  // Before it listens, so that no one gets in under other permissions.
  LAPSE_RETURN_IF_ERROR(SetAccess(path, options));
  if (listen(listening.get(), SOMAXCONN) != 0) return SystemError("listen on", name);
  listener.sockets_.push_back(std::move(listening));
  return listener;
}

void Listener::Unlink::operator()(const std::string* path) const {
  unlink(path->c_str());
  delete path;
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
        SetOption(connection, IPPROTO_TCP, TCP_NODELAY, 1);
        admit(std::move(connection));
      } else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
        const absl::Status error = SystemError("accept", "a client");
        if (!std::exchange(failing, true)) spdlog::warn("{}", MessageOf(error));
        std::this_thread::sleep_for(kPauseAfterFailedAccept);
      }
    }
  }
}

void KeepAlive(const Descriptor& connection, int64_t idle_s) {
  if (idle_s == 0) return;
  const auto seconds = static_cast<int>(std::min<int64_t>(idle_s, kLongestKeepAliveSeconds));
  SetOption(connection, SOL_SOCKET, SO_KEEPALIVE, 1);
  SetOption(connection, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
  SetOption(connection, IPPROTO_TCP, TCP_KEEPINTVL, std::max(seconds / kKeepAliveProbes, 1));
  SetOption(connection, IPPROTO_TCP, TCP_KEEPCNT, kKeepAliveProbes);
}

Ends EndsOf(const Descriptor& connection) {
  const auto ask = [&](auto* get) {
    sockaddr_storage address{};
    socklen_t size = sizeof address;
    get(connection.get(), reinterpret_cast<sockaddr*>(&address), &size);
    return address;
  };
  const sockaddr_storage local = ask(getsockname);
  if (local.ss_family != AF_UNIX) return {NameOf(ask(getpeername)), NameOf(local)};
  std::string name = absl::StrCat(reinterpret_cast<const sockaddr_un&>(local).sun_path, ":0");
  // It is one field of a line of CLIENT LIST.
  std::ranges::replace_if(name, absl::ascii_isspace, '_');
  return {name, name, true};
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
