#pragma once

#include <memory>

#include "node/assembly/node.h"

namespace grpc {
class Service;
}

namespace lapse {

// grpc.health.v1. The library's own runs two more threads, which every message on any
// connection wakes, and it would have to be told of each change.
std::unique_ptr<grpc::Service> MakeHealthService(Node& node);

}  // namespace lapse
