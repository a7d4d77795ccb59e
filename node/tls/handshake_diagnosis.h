#pragma once

#include <functional>
#include <optional>
#include <string>

#include "node/tls/tls_files.h"

namespace lapse {

// Shakes hands on `socket` as a replica would, since gRPC says only that a handshake failed. If
// that shows why `host` cannot be followed, returns what comes after its address in a sentence.
// `files` is null for a replica that dials without TLS. `await` waits for poll()'s events, and
// returns false once time is up.
std::optional<std::string> DiagnoseHandshake(int socket, const std::string& host,
                                             const TlsFiles* files,
                                             const std::function<bool(short)>& await);

}  // namespace lapse
