#pragma once

#include <functional>
#include <memory>
#include <stop_token>

#include "common/clock.h"
#include "node/failover/etcd.h"
#include "node/options/options.h"
#include "node/tls/tls_files.h"

namespace lapse {

// Talks to one of `etcd-endpoints`, and goes on to the next when that fails. The calls of Etcd are
// for one thread.
class EtcdClient : public Etcd {
 public:
  static std::unique_ptr<EtcdClient> Create(const Options& options, TlsFiles tls,
                                            const Clock& clock);

  // Calls `on_change` whenever a key may have changed, until stopped. For a second thread.
  virtual void Watch(const std::function<void()>& on_change, const std::stop_token& stop) = 0;
};

}  // namespace lapse
