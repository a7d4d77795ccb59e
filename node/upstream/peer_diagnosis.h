#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>

#include "node/config/options.h"
#include "node/net/handshake_diagnosis.h"
#include "node/net/tls_files.h"

namespace lapse {

// Connects, and does as DiagnoseHandshake(). Takes half a second at most.
std::optional<std::string> DiagnoseTls(const std::string& host, int64_t port, const TlsFiles* tls,
                                       const TlsAdvice& advice, const std::stop_token& stop);

// Tries TLS on the gRPC port of `primary`, and asks the port that it was given with for `INFO
// server`. If that shows why it cannot be followed, says so and gives the remedy. `tls` is null if
// the replica dials without. Takes a second at most, and less once stopped. Sends no password.
std::optional<std::string> DiagnosePeer(const PrimaryAddress& primary, const TlsFiles* tls,
                                        const std::stop_token& stop);

}  // namespace lapse
