#include "client/cpp/rpc/address.h"

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "common/address.h"
#include "common/text.h"
#include "lapse/types.h"

namespace lapse::sdk::internal {

absl::StatusOr<std::string> ParseAddress(std::string_view address) {
  HostPort parts{.port = ParseInteger(kDefaultUrl.substr(kDefaultUrl.rfind(':') + 1)).value_or(0)};
  absl::Status read = ReadHostPort(address, parts);
  // A resolver would take the number for an IPv4 address.
  if (ParseInteger(address).has_value()) read = absl::InvalidArgumentError("the host is missing");
  if (read.ok()) return JoinHostPort(parts.host, parts.port);
  return absl::InvalidArgumentError(absl::StrCat("bad address ", Quoted(address), ": ",
                                                 read.message(),
                                                 "; write lapse://HOST:PORT or HOST:PORT"));
}

}  // namespace lapse::sdk::internal
