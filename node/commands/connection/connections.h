#pragma once

#include <cstddef>
#include <string_view>

#include "node/core/connected_client.h"
#include "node/exec/call.h"

// For the commands that read or change the state of the caller's connection.
namespace lapse {

// Fails the call if it came over gRPC. `remedy` ends the error.
bool CheckStateful(const Call& call, std::string_view remedy);

// The caller's connection. Over gRPC it fails the call and returns null.
ConnectedClient* ConnectionOf(const Call& call);

// Fails the call unless the argument can stand as a field of CLIENT LIST. `what` begins the error.
bool CheckClientName(const Call& call, size_t index, std::string_view what = "Client names");

// In pubsub_commands.cc. Ends all of the caller's subscriptions, after the messages that it is
// barrier. Requires: it has a connection, and holds no stripe.
void EndSubscriptions(const Call& call);

}  // namespace lapse
