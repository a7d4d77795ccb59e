#include "client/cpp/rpc/address.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "lapse/types.h"

namespace lapse::sdk::internal {
namespace {

constexpr std::string_view kDefaultPort = kDefaultUrl.substr(kDefaultUrl.rfind(':') + 1);

bool IsMadeOf(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return absl::ascii_isalnum(static_cast<unsigned char>(c)) ||
           punctuation.find(c) != std::string_view::npos;
  });
}

bool IsHost(std::string_view host) {
  if (host.starts_with('[') && host.ends_with(']')) {
    return IsMadeOf(host.substr(1, host.size() - 2), ":.");
  }
  return IsMadeOf(host, "-._");
}

absl::Status Malformed(std::string_view address, const char* reason) {
  return absl::InvalidArgumentError(absl::StrCat("bad address ", Quoted(address), ": ", reason,
                                                 "; write lapse://HOST:PORT or HOST:PORT"));
}

}  // namespace

absl::StatusOr<std::string> ParseAddress(std::string_view address) {
  std::string_view host = address;
  std::string_view port = kDefaultPort;
  if (const size_t colon = host.rfind(':');
      colon != std::string_view::npos && !host.ends_with(']')) {
    port = host.substr(colon + 1);
    host = host.substr(0, colon);
  } else if (ParseInteger(host).has_value()) {
    // A resolver would take the number for an IPv4 address.
    return Malformed(address, "the host is missing");
  }
  if (!IsHost(host)) return Malformed(address, "the host is not a name or an IP address");
  const std::optional<int64_t> number = ParseInteger(port);
  if (!number.has_value() || *number < 1 || *number > std::numeric_limits<uint16_t>::max()) {
    return Malformed(address, "the port is not a number from 1 to 65535");
  }
  return absl::StrCat(ToAbsl(host), ":", *number);
}

}  // namespace lapse::sdk::internal
