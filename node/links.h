#pragma once

#include <cstdint>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "replication/sender.h"

namespace lapse {

// What is known of a node's replication links, for status reports. Thread-safe.
class Links {
 public:
  struct Upstream {
    bool connected = false;
    std::string error = "not yet connected";  // Why it is not.
    // When the primary last sent anything, on the monotonic clock.
    std::optional<absl::Duration> heard_at;
  };
  Upstream upstream() const;
  void OnUpstreamMessage(absl::Duration now);
  void OnUpstreamDown(std::string error);

  struct Replica {
    std::string host;
    uint32_t resp_port = 0;
    uint32_t grpc_port = 0;
    Sender::Progress progress;
  };
  std::vector<Replica> replicas() const;
  // Lists a replica until RemoveReplica(), which must come before `sender` goes.
  void AddReplica(Replica replica, const Sender& sender);
  void RemoveReplica(const Sender& sender);

 private:
  mutable std::mutex mutex_;
  Upstream upstream_;
  std::list<std::pair<const Sender*, Replica>> replicas_;
};

}  // namespace lapse
