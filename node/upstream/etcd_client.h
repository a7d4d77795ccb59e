#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "common/clock.h"
#include "node/config/options.h"
#include "node/failover/cluster_id.h"
#include "node/failover/etcd.h"
#include "node/net/tls_files.h"

namespace lapse {

// The cluster's keys in a real etcd. The calls of Etcd are for one thread.
class EtcdClient : public Etcd {
 public:
  struct Watcher {
    // A key may have changed.
    std::function<void()> on_change;
    // The node has connected to an etcd of this version.
    std::function<void(const std::string&)> on_version;
  };

  static std::unique_ptr<EtcdClient> Create(const Options& options, TlsFiles tls, ClusterId id,
                                            const Clock& clock);

  // Runs until stopped. For a second thread.
  virtual void Watch(const Watcher& watcher, const std::stop_token& stop) = 0;
};

}  // namespace lapse
