#include "node/resp/resp_server.h"

#include <sys/socket.h>

#include <functional>
#include <string_view>
#include <utility>

#include "common/check.h"
#include "node/core/threads.h"

namespace lapse {

RespServer::RespServer(Node& node, std::vector<Entrance> entrances)
    : node_(node), entrances_(std::move(entrances)) {}

absl::StatusOr<std::unique_ptr<RespServer>> RespServer::Start(Node& node,
                                                              std::vector<Entrance> entrances) {
  std::unique_ptr<RespServer> server(new RespServer(node, std::move(entrances)));
  auto& loops = server->loops_;
  const size_t loop_count = node.options().io_threads;
  for (size_t i = 0; i < loop_count; ++i) {
    std::vector<size_t> stripes;
    for (size_t stripe = i; stripe < node.store().stripe_count(); stripe += loop_count) {
      stripes.push_back(stripe);
    }
    LAPSE_ASSIGN_OR_RETURN(loops.emplace_back(), IoLoop::Create(node, std::move(stripes)));
  }
  node.store().set_deadline_listener([&loops](size_t stripe, int64_t deadline_ms) {
    loops[stripe % loops.size()]->OnDeadline(deadline_ms);
  });
  node.hooks().wake_expiry = [&loops] {
    for (const auto& loop : loops) loop->Wake();
  };
  for (const auto& loop : loops) {
    server->threads_.push_back(StartThread("io", std::bind_front(&IoLoop::Run, loop.get())));
  }
  for (const Entrance& entrance : server->entrances_) {
    if (entrance.sentinel) {
      LAPSE_ASSIGN_OR_RETURN(server->sentinel_loop_, IoLoop::Create(node, {}, /*sentinel=*/true));
      server->threads_.push_back(
          StartThread("sentinel", std::bind_front(&IoLoop::Run, server->sentinel_loop_.get())));
    }
    const auto admit = std::bind_front(&RespServer::Admit, server.get(), &entrance);
    server->threads_.push_back(StartThread("accept", [&entrance, admit](const auto& stop) {
      entrance.listener.AcceptAll(stop, admit);
    }));
  }
  return server;
}

void RespServer::Admit(const Entrance* entrance, Descriptor socket) {
  const MutexLock lock(admission_mutex_);
  SSL_CTX* tls = entrance->tls.get();
  IoLoop& loop = entrance->sentinel ? *sentinel_loop_ : *loops_[accepted_ % loops_.size()];
  if (loop.connected_clients() >= node_.live_options().max_clients || TookSpareDescriptor(socket)) {
    constexpr std::string_view kRefusal = "-ERR max number of clients reached\r\n";
    if (tls == nullptr) send(socket.get(), kRefusal.data(), kRefusal.size(), MSG_NOSIGNAL);
    node_.counters().Add(Counter::kRejectedConnections);
    return;
  }
  ++loop.connected_clients();
  if (!entrance->sentinel) ++accepted_;
  node_.counters().Add(Counter::kConnections);
  KeepAlive(socket, node_.live_options().keepalive_s);
  loop.Adopt(std::move(socket), tls);
}

}  // namespace lapse
