#pragma once

#include <memory>

#include "node/assembly/node.h"
#include "node/grpc/stream_thread.h"

namespace grpc {
class ServerBuilder;
}

namespace lapse {

// grpc.health.v1, of which it returns the method Watch. The library's own runs two more threads,
// which every message on any connection wakes, and it would have to be told of each change.
std::unique_ptr<StreamMethod> RegisterHealthService(Node& node, StreamThread& thread,
                                                    grpc::ServerBuilder& builder);

}  // namespace lapse
