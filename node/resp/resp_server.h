#pragma once

#include <cstddef>
#include <memory>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "common/descriptor.h"
#include "common/mutex.h"
#include "node/assembly/node.h"
#include "node/net/listener.h"
#include "node/net/openssl.h"
#include "node/resp/io_loop.h"

namespace lapse {

// Accepts Redis clients and deals them out to the I/O threads.
class RespServer {
 public:
  struct Entrance {
    Listener listener;
    SslContext tls;  // Null if its clients use none.
    bool sentinel = false;
  };

  // It sets the node's hooks for expiry, so call it before any other thread uses the node.
  static absl::StatusOr<std::unique_ptr<RespServer>> Start(Node& node,
                                                           std::vector<Entrance> entrances);

  // No command runs after this. Connections stay open until the server goes.
  void Stop() { threads_.clear(); }

 private:
  RespServer(Node& node, std::vector<Entrance> entrances);

  void Admit(const Entrance* entrance, Descriptor socket);

  Node& node_;
  std::vector<Entrance> entrances_;
  std::vector<std::unique_ptr<IoLoop>> loops_;
  std::unique_ptr<IoLoop> sentinel_loop_;  // Null without `sentinel-port`.
  Mutex admission_mutex_;                  // Each entrance has a thread.
  size_t accepted_ ABSL_GUARDED_BY(admission_mutex_) = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace lapse
