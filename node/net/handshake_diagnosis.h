#pragma once

#include <functional>
#include <optional>
#include <string>

#include "node/net/tls_files.h"

namespace lapse {

// The words by which a diagnosis names its remedy.
struct TlsAdvice {
  const char* if_unexpected;  // The peer speaks TLS.
  const char* if_missing;
  const char* host_option;
  const char* authorities_option;
  const char* identity_options;
  const char* peer_authorities;
};

// Shakes hands on `socket` as gRPC would, since that says only that a handshake failed. If
// that shows why `host` cannot be dialled, returns what comes after its address in a sentence.
// `files` is null for a node that dials without TLS. `await` waits for poll()'s events, and
// returns false once time is up.
std::optional<std::string> DiagnoseHandshake(int socket, const std::string& host,
                                             const TlsFiles* files, const TlsAdvice& advice,
                                             const std::function<bool(short)>& await);

}  // namespace lapse
