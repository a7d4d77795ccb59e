#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "node/assembly/node.h"
#include "node/net/listener.h"
#include "node/net/tls_files.h"

namespace lapse {

class Recorder;

// Everything on `grpc-port`.
class GrpcServer {
 public:
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(Node& node, const Recorder& recorder,
                                                           Listener listener, const TlsFiles& tls);
  // Lets replicas take the rest of the log, and ends all calls.
  virtual ~GrpcServer() = default;

  // Call every second.
  virtual void Maintain() = 0;
};

}  // namespace lapse
