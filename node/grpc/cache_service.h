#pragma once

#include <memory>
#include <vector>

#include "node/assembly/node.h"
#include "node/grpc/connections.h"

namespace grpc {
class ServerBuilder;
}

namespace lapse {

class StreamMethod;
class StreamThread;

// Serves CacheService from completion queues, each with a thread that runs the commands itself.
class CacheService {
 public:
  CacheService(Node& node, GrpcConnections& connections, grpc::ServerBuilder& builder);
  // Requires: if Start() was called, the gRPC server has been shut down.
  ~CacheService();

  // Call once the gRPC server is built. The calls of `methods` arrive here too, and go to
  // `streams`.
  void Start(StreamThread& streams, const std::vector<StreamMethod*>& methods);
  // Calls that come after this are answered UNAVAILABLE.
  void RefuseCalls();
  // Returns when the last call has ended, after the gRPC server's shutdown.
  void Join();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lapse
