#pragma once

#include "lapse/v1/admin.pb.h"
#include "node/core/core.h"
#include "node/failover/election_status.h"

// What a node says of itself, for the Sentinels of its cluster.
namespace lapse {

// Sets the fields that are fixed at start.
void DescribeClientPorts(const Options& options, v1::ClusterMember& member);
// Sets the fields that change. It waits for no command.
void DescribeState(Core& core, const ElectionStatus& status, v1::ClusterMember& member);

}  // namespace lapse
