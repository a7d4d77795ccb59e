#include "common/address.h"

#include <arpa/inet.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/text.h"

namespace lapse {

std::string JoinHostPort(const std::string& host, int64_t port) {
  const bool ipv6 = host.find(':') != std::string::npos;
  return ipv6 ? absl::StrCat("[", host, "]:", port) : absl::StrCat(host, ":", port);
}

std::optional<HostPort> SplitHostPort(std::string_view address) {
  const size_t colon = address.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const int64_t port = ParseInteger(address.substr(colon + 1)).value_or(0);
  if (port < 1 || port > UINT16_MAX) return std::nullopt;
  std::string_view host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return HostPort{std::string(host), port};
}

absl::Status ReadHostPort(std::string_view text, HostPort& address) {
  if (const size_t colon = text.rfind(':'); colon != std::string::npos && !text.ends_with(']')) {
    address.port = ParseInteger(text.substr(colon + 1)).value_or(0);
    text = text.substr(0, colon);
  }
  const bool bracketed = text.starts_with('[') && text.ends_with(']');
  if (!text.empty()) address.host = bracketed ? text.substr(1, text.size() - 2) : text;
  const auto fits = [&](char letter) {
    return absl::ascii_isalnum(letter) || absl::StrContains(bracketed ? ":." : "-._", letter);
  };
  if (address.host.empty() || !std::ranges::all_of(address.host, fits)) {
    return absl::InvalidArgumentError("the host is not a name or an IP address");
  }
  if (address.port >= 1 && address.port <= UINT16_MAX) return absl::OkStatus();
  return absl::InvalidArgumentError("the port is not a number from 1 to 65535");
}

std::optional<std::string> PercentDecoded(std::string_view text) {
  std::string decoded;
  for (size_t at = text.find('%'); at != std::string::npos; at = text.find('%')) {
    const std::string_view digits = text.substr(at + 1, 2);
    if (std::ranges::count_if(digits, absl::ascii_isxdigit) != 2) return std::nullopt;
    decoded.append(text.substr(0, at)).append(absl::HexStringToBytes(ToAbsl(digits)));
    text.remove_prefix(at + 3);
  }
  return decoded.append(text);
}

bool IsHost(std::string_view host) {
  constexpr size_t kMaxHostBytes = 255;
  const auto fits = [](char letter) {
    return absl::ascii_isalnum(letter) ||
           std::string_view(".-_:").find(letter) != std::string::npos;
  };
  return !host.empty() && host.size() <= kMaxHostBytes && std::ranges::all_of(host, fits);
}

bool NamesOneHost(std::string_view host) {
  return IsHost(host) && host != "0.0.0.0" && host != "::";
}

bool IsLoopback(const std::string& bound) {
  const std::string host = bound.substr(bound.starts_with('-') ? 1 : 0);
  in_addr ipv4{};
  in6_addr ipv6{};
  if (inet_pton(AF_INET, host.c_str(), &ipv4) == 1) return host.starts_with("127.");
  if (inet_pton(AF_INET6, host.c_str(), &ipv6) == 1) return IN6_IS_ADDR_LOOPBACK(&ipv6);
  return EqualsIgnoreCase(host, "localhost");
}

}  // namespace lapse
