#pragma once

#include <memory>

#include "node/assembly/node.h"

namespace grpc {
class ServerBuilder;
}

namespace lapse {

// Serves CacheService from completion queues, each with a thread that runs the commands itself.
class CacheService {
 public:
  CacheService(Node& node, grpc::ServerBuilder& builder);
  // Requires: if Start() was called, the gRPC server has been shut down.
  ~CacheService();

  // Call once the gRPC server is built.
  void Start();
  // Calls that come after this are answered UNAVAILABLE.
  void RefuseCalls();
  // Returns when the last call has ended, after the gRPC server's shutdown.
  void Join();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lapse
