// Which node to call, and with which password and certificates.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "lapse/types.h"

namespace lapse::cli {

// What the command line says. Each option that it gives overrides the URL.
struct AccessOptions {
  std::string url{sdk::kDefaultUrl};
  std::optional<uint32_t> database;
  std::optional<absl::Duration> timeout;
  std::optional<std::string> password;
  std::optional<std::string> password_file;
  bool ask_password = false;
  bool tls = false;
  sdk::TlsOptions tls_files;
};

// Returns the node's HOST:PORT, and fills in `options`, which then serve any node of its cluster.
// It may read a file or ask on the terminal. Of a URL's several nodes it chooses the primary, or
// else one that answers. It fails only for what the user gave, and no error holds the password.
absl::StatusOr<std::string> ResolveAccess(const AccessOptions& access, sdk::ClientOptions& options);

// Reads a line from the terminal, without showing it.
absl::StatusOr<std::string> AskForPassword();

}  // namespace lapse::cli
