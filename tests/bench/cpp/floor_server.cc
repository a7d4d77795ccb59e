// A server that does nothing but answer, so that what it costs is the kernel's share.
//
//   floor_server PORT REPLY
//
// It sends REPLY for each '*' that it reads, so no argument of a request may hold one.

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <span>
#include <string>
#include <string_view>

namespace {

int OrExit(int result, const char* call) {
  if (result >= 0) return result;
  std::perror(call);
  std::quick_exit(1);
}

int Listen(uint16_t port) {
  const int listener = OrExit(socket(AF_INET, SOCK_STREAM, 0), "socket");
  const int on = 1;
  // Accepted sockets inherit it.
  OrExit(setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)), "setsockopt");
  const sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  OrExit(bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof(address)), "bind");
  OrExit(listen(listener, SOMAXCONN), "listen");
  return listener;
}

void AddToEpoll(int epoll, int socket) {
  epoll_event event{.events = EPOLLIN, .data = {.fd = socket}};
  OrExit(epoll_ctl(epoll, EPOLL_CTL_ADD, socket, &event), "epoll_ctl");
}

// False once the client has gone. `replies` is `reply` many times over.
bool Answer(int client, std::string_view reply, std::string& replies) {
  std::array<char, 16 << 10> input;
  const ssize_t received = recv(client, input.data(), input.size(), 0);
  if (received <= 0) return false;
  const size_t bytes = std::count(input.begin(), input.begin() + received, '*') * reply.size();
  while (replies.size() < bytes) replies += reply;
  return send(client, replies.data(), bytes, MSG_NOSIGNAL) == static_cast<ssize_t>(bytes);
}

[[noreturn]] void Serve(int listener, std::string_view reply) {
  const int epoll = OrExit(epoll_create1(0), "epoll_create1");
  AddToEpoll(epoll, listener);
  std::string replies;
  std::array<epoll_event, 256> events{};
  while (true) {
    const int count = epoll_wait(epoll, events.data(), events.size(), -1);
    if (count < 0 && errno == EINTR) continue;
    for (const epoll_event& event : std::span(events).first(OrExit(count, "epoll_wait"))) {
      if (event.data.fd == listener) {
        AddToEpoll(epoll, OrExit(accept(listener, nullptr, nullptr), "accept"));
      } else if (!Answer(event.data.fd, reply, replies)) {
        close(event.data.fd);
      }
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  const int64_t port = argc == 3 ? std::strtol(argv[1], nullptr, 10) : 0;
  if (port < 1 || port > UINT16_MAX) {
    std::cerr << "usage: floor_server PORT REPLY\n";
    return 1;
  }
  Serve(Listen(port), argv[2]);
}
