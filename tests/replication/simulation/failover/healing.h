#pragma once

#include "tests/replication/simulation/failover/elected_cluster.h"

namespace lapse::simulation {

// Ends all faults. The hosts must come to agree, with no operator unless data was destroyed. They
// must then get over one more fault in good time: the loss of etcd, a replica or the primary.
void RequireHealing(Run& run, ElectedCluster& cluster);

}  // namespace lapse::simulation
