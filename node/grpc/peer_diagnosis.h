#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include "node/options/options.h"
#include "node/tls/tls_files.h"

namespace lapse {

// Tries TLS on the gRPC port of `primary`, and asks the port that it was given with for `INFO
// server`. If that shows why it cannot be followed, says so and gives the remedy. `tls` is null if
// the replica dials without. Takes a second at most, and less once stopped. Sends no password.
std::optional<std::string> DiagnosePeer(const PrimaryAddress& primary, const TlsFiles* tls,
                                        const std::stop_token& stop);

}  // namespace lapse
