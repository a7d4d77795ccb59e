#include "node/upstream/announcement.h"

#include <optional>

#include "common/address.h"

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
  const std::optional<HostPort> address = SplitHostPort(first.announced_address());
  if (!address) return "";
  const std::string& host = address->host.empty() ? primary.host : address->host;
  return IsHost(host) ? JoinHostPort(host, address->port) : "";
}

}  // namespace lapse
