#pragma once

#include <memory>

#include "node/assembly/node.h"
#include "node/net/tls_files.h"

namespace grpc {
class Service;
}

namespace lapse {

class Recorder;

std::unique_ptr<grpc::Service> MakeAdminService(Node& node, const Recorder& recorder,
                                                const TlsFiles& tls);

}  // namespace lapse
