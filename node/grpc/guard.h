#pragma once

#include <memory>

#include "node/assembly/node.h"
#include "node/net/tls_files.h"

namespace grpc {
class ServerCredentials;
}

namespace lapse {

// Credentials for `grpc-port`, with TLS if `grpc-tls` says so. They refuse each call that lacks the
// password, other than those of the health service, before its request is read. So no service
// needs a check of its own.
std::shared_ptr<grpc::ServerCredentials> GuardedCredentials(Node& node, const TlsFiles& tls);

}  // namespace lapse
