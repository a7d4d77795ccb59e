#pragma once

#include <string_view>

#include "node/commands/call.h"
#include "node/connected_client.h"
#include "node/node.h"

// Many of Sentinel's clients look for the new primary only when the old one hangs up.
namespace lapse {

// Whether the connection was made before the end of the node's time as the elected primary.
inline bool HasOutlastedTheLease(const Call& call) {
  const Lease& lease = call.node.lease();
  const ConnectedClient* client = call.session.client;
  return client != nullptr && !lease.held() && client->created_at < lease.until();
}

// Fails the call, and then closes such a connection.
inline bool DenyReadOnly(const Call& call, std::string_view error) {
  if (HasOutlastedTheLease(call)) call.session.closing = true;
  return call.Deny(error);
}

}  // namespace lapse
