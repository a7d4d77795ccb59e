#include "node/grpc/announcement.h"

#include <cstdint>

#include "absl/strings/strip.h"
#include "common/text.h"

namespace lapse {

void Announce(const Options& options, v1::Hello& hello) {
  // A member of a cluster goes by one address, wherever its stream comes from.
  hello.set_announced_host(options.uses_etcd() ? options.cluster_host() : options.announced_host);
  hello.set_resp_port(options.public_resp_port());
  hello.set_grpc_port(options.public_grpc_port());
  hello.set_listening_grpc_port(options.grpc_port);
}

void Announce(const Options& options, v1::FollowResponse& first) {
  if (options.announced_host.empty() && options.announced_grpc_port == 0) return;
  // With no host, the replica fills in the one that it dialled.
  first.set_announced_address(JoinHostPort(options.announced_host, options.public_grpc_port()));
}

std::string AnnouncedAddress(const v1::FollowResponse& first, const PrimaryAddress& primary) {
  const absl::string_view address = first.announced_address();
  const size_t colon = address.rfind(':');
  if (colon == absl::string_view::npos) return "";
  std::string host(absl::StripSuffix(absl::StripPrefix(address.substr(0, colon), "["), "]"));
  if (host.empty()) host = primary.host;
  const int64_t port = ParseInteger(ToStd(address.substr(colon + 1))).value_or(0);
  return IsHost(host) && port > 0 && port <= UINT16_MAX ? JoinHostPort(host, port) : "";
}

}  // namespace lapse
