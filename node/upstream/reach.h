#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "node/config/options.h"
#include "node/net/tls_files.h"

namespace lapse {

// Dials HOST:PORT as a replica with these options would, and returns the run id of the node that
// answers. FAILED_PRECONDITION says why none does. Takes two seconds at most.
absl::StatusOr<std::string> ReachNode(const std::string& address, const Options& options,
                                      const TlsFiles& tls);

}  // namespace lapse
