#pragma once

#include <cstddef>
#include <memory>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "common/descriptor.h"
#include "node/listener.h"
#include "node/node.h"
#include "node/resp/io_loop.h"

namespace lapse {

// Accepts Redis clients and deals them out to the I/O threads.
class RespServer {
 public:
  // It sets the node's hooks for expiry, so call it before any other thread uses the node.
  static absl::StatusOr<std::unique_ptr<RespServer>> Start(Node& node, Listener listener);

  // No command runs after this. Connections stay open until the server goes.
  void Stop() { threads_.clear(); }

 private:
  RespServer(Node& node, Listener listener);

  void Admit(Descriptor socket);

  Node& node_;
  Listener listener_;
  std::vector<std::unique_ptr<IoLoop>> loops_;
  size_t accepted_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace lapse
