#pragma once

#include <string>

#include "lapse/v1/admin.pb.h"
#include "node/failover/roster.h"

// A ClusterView is the part of a roster that nodes pass on to each other.
namespace lapse {

// etcd keeps little of an absent member, so the rest is taken from `earlier`.
v1::ClusterView ViewOf(const Roster& roster, const v1::ClusterView& earlier);

bool IsNewer(const v1::ClusterView& one, const v1::ClusterView& other);

// Whether a view from another node is of this cluster, and safe to dial and to repeat to clients.
bool IsAcceptable(const v1::ClusterView& view, const std::string& cluster_name);

}  // namespace lapse
