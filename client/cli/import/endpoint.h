// Which Redis to read, and with which password and certificates.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "client/cli/import/options.h"
#include "lapse/types.h"

namespace lapse::cli {

// Fills in the source and its database from redis[s]://[[USER:]PASSWORD@]HOST[:PORT][/DB], as
// redis-cli reads it. No error repeats any part of `url`, since a password may be anywhere in one
// that is mistyped.
absl::Status ResolveSource(std::string_view url, const sdk::TlsOptions& tls_files,
                           ImportOptions& options);

}  // namespace lapse::cli
