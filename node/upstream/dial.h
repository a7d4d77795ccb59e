#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <memory>
#include <string>

#include "node/net/tls_files.h"

namespace lapse {

// A channel to another node. `tls` is null for a plain one.
std::shared_ptr<grpc::Channel> Dial(const std::string& address, const TlsFiles* tls);

// Gives a call to another node `masterauth`, and a deadline unless `timeout` is infinite.
void PreparePeerCall(grpc::ClientContext& context, const Options& options, absl::Duration timeout);

// Why another node has answered UNAUTHENTICATED to `masterauth`.
const char* MessageOfRefusedLogin(const Options& options);

// Dials HOST:PORT as a replica with these options would, and returns the run id of the node that
// answers. FAILED_PRECONDITION says why none does. Takes two seconds at most.
absl::StatusOr<std::string> ReachNode(const std::string& address, const Options& options,
                                      const TlsFiles& tls);

}  // namespace lapse
