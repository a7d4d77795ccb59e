#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace lapse {

// A cluster as Sentinel's clients are told of it.
struct Topology {
  struct Instance {
    std::string name;
    std::string host;
    int64_t port = 0;
    std::string run_id;
    // It holds no lease in etcd or, while etcd cannot say, does not answer.
    bool absent = false;
    // On the monotonic clock. Set while it is absent or would refuse its role's commands.
    std::optional<absl::Duration> down_since;
    // Set while a replica's link is not up.
    std::optional<absl::Duration> unlinked_since;
    int64_t priority = 0;

    bool down() const { return down_since.has_value(); }
  };

  uint64_t epoch_number = 0;
  // The last that was elected.
  std::optional<Instance> primary;
  // etcd says that its time is over.
  bool awaiting_election = false;
  // It is this node, which has no lease and reaches no one who could name a successor.
  bool primary_is_cut_off = false;
  std::vector<Instance> replicas;
  // All but this node.
  std::vector<Instance> sentinels;
};

// Gives what was already down or unlinked in `before` the times that it had there.
void KeepTimes(const Topology& before, Topology& after);

struct SentinelEvent {
  std::string channel;
  std::string text;
};
// What Redis's Sentinel would publish of the change.
std::vector<SentinelEvent> EventsBetween(const Topology& before, const Topology& after);

}  // namespace lapse
