#pragma once

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <deque>
#include <list>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>

#include "common/descriptor.h"

namespace lapse::lab {

// Another address for a loopback port, at which every answer arrives late.
class SlowLink {
 public:
  SlowLink(int node_port, std::chrono::milliseconds delay)
      : node_port_(node_port), delay_(delay), listener_(NewSocket()) {
    sockaddr_in address = Loopback(0);
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    if (bind(listener_.get(), generic, size) != 0 || listen(listener_.get(), SOMAXCONN) != 0 ||
        getsockname(listener_.get(), generic, &size) != 0) {
      throw std::runtime_error(SystemError("start", "a slow link").ToString());
    }
    address_ = "127.0.0.1:" + std::to_string(ntohs(address.sin_port));
    thread_ = std::jthread([this](const std::stop_token& stop) {
      while (!stop.stop_requested()) Turn();
    });
  }

  const std::string& address() const { return address_; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Connection {
    Descriptor client;
    Descriptor node;
    std::deque<std::pair<Clock::time_point, std::string>> held;
  };

  static Descriptor NewSocket() {
    return Descriptor(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  }

  static sockaddr_in Loopback(int port) {
    return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  }

  // Takes what has arrived, if anything. False once the connection has ended.
  static bool Receive(const Descriptor& from, std::string& bytes) {
    std::array<char, 65'536> block;
    const ssize_t count = recv(from.get(), block.data(), block.size(), MSG_DONTWAIT);
    if (count > 0) bytes.assign(block.data(), count);
    return count > 0 || (count < 0 && errno == EAGAIN);
  }

  static void Send(const Descriptor& to, const std::string& bytes) {
    send(to.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }

  void Turn() {
    constexpr int kTurnMs = 5;
    pollfd watched{listener_.get(), POLLIN};
    if (poll(&watched, 1, kTurnMs) > 0) {
      Connection made{Descriptor(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)),
                      NewSocket()};
      const sockaddr_in node = Loopback(node_port_);
      if (connect(made.node.get(), reinterpret_cast<const sockaddr*>(&node), sizeof node) == 0) {
        connections_.push_back(std::move(made));
      }
    }
    connections_.remove_if([this](Connection& each) { return !Forward(each); });
  }

  bool Forward(Connection& connection) const {
    std::string request;
    std::string answer;
    if (!Receive(connection.client, request) || !Receive(connection.node, answer)) return false;
    if (!request.empty()) Send(connection.node, request);
    auto& held = connection.held;
    if (!answer.empty()) held.emplace_back(Clock::now() + delay_, std::move(answer));
    for (; !held.empty() && held.front().first <= Clock::now(); held.pop_front()) {
      Send(connection.client, held.front().second);
    }
    return true;
  }

  const int node_port_;
  const std::chrono::milliseconds delay_;
  Descriptor listener_;
  std::string address_;
  std::list<Connection> connections_;
  std::jthread thread_;
};

}  // namespace lapse::lab
