#pragma once

#include <memory>

#include "common/clock.h"
#include "node/config/options.h"
#include "node/failover/cluster_id.h"
#include "node/failover/election_status.h"
#include "node/failover/etcd.h"
#include "node/net/tls_files.h"

namespace lapse {

// The cluster's keys in a real etcd. A thread of its own tells `status` when a key may have
// changed, and what to know about etcd's version. The calls of Etcd are for one thread.
std::unique_ptr<Etcd> MakeEtcdClient(const Options& options, TlsFiles tls, ClusterId id,
                                     const Clock& clock, ElectionStatus& status);

}  // namespace lapse
