#include "node/options/options.h"

#include <arpa/inet.h>
#include <sched.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/text.h"

namespace lapse {

bool IsLoopback(const std::string& bound) {
  const std::string host = bound.substr(bound.starts_with('-') ? 1 : 0);
  in_addr ipv4{};
  in6_addr ipv6{};
  if (inet_pton(AF_INET, host.c_str(), &ipv4) == 1) return host.starts_with("127.");
  if (inet_pton(AF_INET6, host.c_str(), &ipv6) == 1) return IN6_IS_ADDR_LOOPBACK(&ipv6);
  return EqualsIgnoreCase(host, "localhost");
}

std::string JoinHostPort(const std::string& host, int64_t port) {
  const bool ipv6 = host.find(':') != std::string::npos;
  return ipv6 ? absl::StrCat("[", host, "]:", port) : absl::StrCat(host, ":", port);
}

std::string PrimaryAddress::ToString() const {
  return host.empty() ? "" : JoinHostPort(host, grpc_port);
}

std::string EtcdEndpoint::url() const {
  return (tls ? "https://" : "http://") + JoinHostPort(host, port);
}

std::string Options::cluster_host() const {
  if (!announced_host.empty()) return announced_host;
  if (!peer_host.empty()) return peer_host;
  // Loopback will do only if the node is on nothing else.
  const auto found = std::ranges::find_if_not(bind, IsLoopback);
  const std::string& bound = found == bind.end() ? bind.front() : *found;
  const std::string host = bound.substr(bound.starts_with('-') ? 1 : 0);
  return IsHost(host) && host != "0.0.0.0" && host != "::" ? host : "";
}

bool IsHost(std::string_view host) {
  constexpr size_t kMaxHostBytes = 255;
  const auto fits = [](char letter) {
    return absl::ascii_isalnum(letter) ||
           std::string_view(".-_:").find(letter) != std::string::npos;
  };
  return !host.empty() && host.size() <= kMaxHostBytes && std::ranges::all_of(host, fits);
}

std::string PathFrom(const std::string& dir, const std::string& path) {
  return dir == "." ? path : (std::filesystem::path(dir) / path).native();
}

bool BindsOnlyLoopback(const Options& options) {
  return std::ranges::all_of(options.bind, IsLoopback);
}

bool BreaksProtectedMode(const Options& options) {
  return options.protected_mode && options.password.value().empty() && !BindsOnlyLoopback(options);
}

int64_t UsableCores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return 1;
  return std::min<int64_t>(CPU_COUNT(&cores), Store::kMaxStripes);
}

}  // namespace lapse
