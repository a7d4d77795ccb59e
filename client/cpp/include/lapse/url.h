#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "lapse/types.h"

namespace lapse::sdk {

struct Url {
  // At least one, each as HOST:PORT.
  std::vector<std::string> addresses;
  Credentials credentials;
  std::optional<uint32_t> database;
  std::optional<absl::Duration> timeout;
  std::optional<ReadChoice> read;

  // `options`, with whatever the URL says in their place.
  ClientOptions Over(ClientOptions options) const;
};

// Reads lapse[s]://[[default]:PASSWORD@]HOST[:PORT][,HOST[:PORT]...][/DATABASE][?NAME=VALUE&...],
// where lapses:// means TLS and the scheme may be left out. The names are `timeout` (in seconds),
// `read` (primary, any, read-your-writes, or a staleness limit in seconds), `tls_ca`, `tls_cert`
// and `tls_key`. The password and the values are percent-decoded. No error shows the password.
absl::StatusOr<Url> ParseUrl(std::string_view url);

}  // namespace lapse::sdk
