#include "tests/cluster/relay.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <stdexcept>

#include "tests/cluster/resp_client.h"

namespace lapse::cluster {
namespace {

// How soon the thread notices a change of orders.
constexpr int kPollMs = 5;

// Returns how many bytes passed, or 0 if either connection has ended.
int64_t Forward(const Descriptor& from, const Descriptor& to) {
  std::array<char, 65'536> block;
  const ssize_t count = recv(from.get(), block.data(), block.size(), 0);
  return count > 0 && send(to.get(), block.data(), count, MSG_NOSIGNAL) == count ? count : 0;
}

}  // namespace

Relay::Relay(int primary_grpc_port)
    : primary_grpc_port_(primary_grpc_port),
      listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(listener_.get(), generic, size) != 0 || listen(listener_.get(), SOMAXCONN) != 0 ||
      getsockname(listener_.get(), generic, &size) != 0) {
    throw std::runtime_error(SystemError("start", "a relay").ToString());
  }
  port_ = ntohs(address.sin_port);
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

std::vector<std::string> Relay::ReplicaFlags(std::vector<std::string> flags) const {
  flags.insert(flags.end(), {"--replicaof", "grpc://127.0.0.1:" + std::to_string(port_)});
  return flags;
}

void Relay::Mend() {
  cut_ = false;
  allowance_bytes_ = INT64_MAX;
}

void Relay::Run(const std::stop_token& stop) {
  Descriptor replica;
  Descriptor primary;
  while (!stop.stop_requested()) {
    std::array<pollfd, 3> watched{{{listener_.get(), POLLIN},
                                   {replica.get(), POLLIN},
                                   {choked() ? -1 : primary.get(), POLLIN}}};
    poll(watched.data(), watched.size(), kPollMs);
    bool ended = cut_;
    if (watched[0].revents != 0) {
      replica = Descriptor(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (!ended) primary = Dial(primary_grpc_port_);
      ended = ended || !primary;
    } else if (!ended) {
      if (watched[1].revents != 0) ended = Forward(replica, primary) == 0;
      if (watched[2].revents != 0 && !ended) {
        const int64_t bytes = Forward(primary, replica);
        allowance_bytes_ -= bytes;
        ended = bytes == 0;
      }
    }
    if (ended) {
      replica = {};
      primary = {};
    }
  }
}

}  // namespace lapse::cluster
