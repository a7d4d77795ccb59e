#pragma once

#include <cstddef>
#include <memory>

#include "node/assembly/node.h"
#include "node/grpc/stream_thread.h"

namespace grpc {
class ServerBuilder;
}

namespace lapse {

// Streams changes to watchers, all from one ChangeFeed.
class WatchService : public StreamMethod {
 public:
  // The most watches that a node takes.
  static size_t Capacity(const Options& options);
  static std::unique_ptr<WatchService> Register(Node& node, StreamThread& thread,
                                                grpc::ServerBuilder& builder);

  // Tells the watchers, and any that come later, that the node is stopping. For any thread.
  virtual void EndWatches() = 0;
};

}  // namespace lapse
