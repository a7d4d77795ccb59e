#pragma once

#include <string>

#include "node/exec/call.h"

namespace lapse {

// Whether the node is fresh enough for the call's read. If not, the call has
// been parked or failed. Requires: the read's stripes are held.
bool MeetsReadBound(const Call& call);

// Fails the call with the error for a token that no node will ever reach.
void FailLost(const Call& call, const Token& token);

// For an error, as in "the replica may be 12 ms behind". Requires: it may lack the latest writes.
std::string DescribeStaleness(const Core& core);

}  // namespace lapse
