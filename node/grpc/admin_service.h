#pragma once

#include <memory>

#include "node/node.h"

namespace grpc {
class Service;
}

namespace lapse {

std::unique_ptr<grpc::Service> MakeAdminService(Node& node);

}  // namespace lapse
