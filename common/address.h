// Hosts, ports and the other parts of a URL.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace lapse {

struct HostPort {
  std::string host;  // Without brackets.
  int64_t port = 0;
};

// HOST:PORT, with an IPv6 address in brackets.
std::string JoinHostPort(const std::string& host, int64_t port);
// Its inverse. Empty unless the port is from 1 to 65535. The host is left for IsHost() to judge.
std::optional<HostPort> SplitHostPort(std::string_view address);
// Reads [HOST][:PORT] as a person writes it in a URL, and keeps what that leaves out of `address`.
// An error is only the reason, and repeats no part of `text`.
absl::Status ReadHostPort(std::string_view text, HostPort& address);

// Empty if a % is not followed by two hex digits.
std::optional<std::string> PercentDecoded(std::string_view text);

// Whether it can go into a URI, INFO and the log, since it holds nothing that they would interpret.
bool IsHost(std::string_view host);
// Whether it is a host that others can dial, and not a wildcard such as 0.0.0.0.
bool NamesOneHost(std::string_view host);
// `bound` is a host, or an address as `bind` takes it.
bool IsLoopback(const std::string& bound);

}  // namespace lapse
