#pragma once

#include "node/core/connected_client.h"
#include "node/core/core.h"
#include "node/exec/call.h"

// What a node tells clients that may still take it for the primary. Many look for the new one only
// when the old one hangs up.
namespace lapse {

inline constexpr TypedError kMasterDown{
    v1::ERROR_REASON_PRIMARY_DOWN,
    "MASTERDOWN This node is no longer the primary, and its data may be stale. Find the new one, "
    "or send READONLY to read here"};

inline constexpr std::string_view kRoleChanged =
    "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)";

// Whether the connection was open when the node stopped being the primary.
inline bool KnewItAsPrimary(const Call& call) {
  const ConnectedClient* client = call.session.client;
  return client != nullptr && client->knew_primary() && !call.core.has_latest_writes();
}

// Whether the client, unless it has said otherwise, expects the latest writes and cannot have them.
inline bool MistakesItForPrimary(const Call& call) {
  return call.core.admission().has_lost_lease() || (call.core.uses_etcd() && KnewItAsPrimary(call));
}

// Fails the call, and then closes a connection that knew the node as the primary.
inline bool DenyAndRedirect(const Call& call, const TypedError& error) {
  if (KnewItAsPrimary(call)) call.session.closing = true;
  const bool blocked = call.session.key_waiter() != nullptr && call.session.client != nullptr;
  return blocked ? call.Deny(kRoleChanged) : call.Deny(error);
}

}  // namespace lapse
