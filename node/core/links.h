#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "common/mutex.h"
#include "node/config/options.h"
#include "replication/stream/sender.h"

namespace lapse {

// What is known of a node's replication links. Thread-safe.
class Links {
 public:
  struct Upstream {
    bool connected = false;
    std::string error = "not yet connected";  // Why it is not.
    // When the primary last sent anything, on the monotonic clock.
    std::optional<absl::Duration> heard_at;
    // The gRPC address that the primary last announced, if any.
    std::string announced_address;

    // Where clients reach the gRPC port of `primary`.
    std::string AddressOf(const PrimaryAddress& primary) const;
  };
  Upstream upstream() const;
  bool upstream_connected() const { return connected_.load(std::memory_order_relaxed); }
  void ResetUpstream();
  void OnUpstreamStart(std::string announced_address);
  void OnUpstreamMessage(absl::Duration now);
  void OnUpstreamDown(std::string error);

  // Its address is the one that it announces, or else the one that its stream comes from.
  struct Replica {
    std::string host;
    uint32_t resp_port = 0;
    uint32_t grpc_port = 0;
    // Its gRPC port at the host that its stream comes from, whatever it announces.
    std::string link_address;
    uint64_t node_id = 0;
    Sender::Progress progress;
  };
  std::vector<Replica> replicas() const;
  // Lists a replica until RemoveReplica(), which must come before `sender` goes.
  void AddReplica(Replica replica, Sender& sender);
  void RemoveReplica(const Sender& sender);

  // As Sender::Confirm(), for all of them.
  size_t CountConfirmed(uint64_t sequence);
  bool HasConfirmed(uint64_t node_id, uint64_t sequence);
  // Whether that many have been heard from, and are behind by no more than
  // `max_lag`. A yes stands until ForgetGoodReplicas(), or until one leaves.
  bool HasGoodReplicas(size_t count, absl::Duration max_lag);
  void ForgetGoodReplicas() { good_replicas_ = 0; }

 private:
  mutable Mutex mutex_;
  Upstream upstream_ ABSL_GUARDED_BY(mutex_);
  std::list<std::pair<Sender*, Replica>> replicas_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> connected_ = false;
  std::atomic<size_t> good_replicas_ = 0;
};

}  // namespace lapse
