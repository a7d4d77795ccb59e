// Asks the nodes of a cluster for their activity, again and again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <future>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/cli/cluster/cluster.h"
#include "common/topology.h"
#include "lapse/admin.h"

namespace lapse::cli {

struct NodeStats {
  // A second, over the last few seconds.
  double Rate(uint64_t sdk::Sample::* counter) const;
  // Unset if there were no reads.
  std::optional<double> HitRatio() const;
  // Of the last minute.
  std::optional<absl::Duration> PeakLag() const;
  // The limit of the bucket that has it. Unset if no expiry came, and infinite past the last limit.
  std::optional<absl::Duration> WindowP99() const;

  Member member;
  size_t depth = 0;            // Links between it and its primary.
  sdk::NodeActivity activity;  // Empty if the node did not answer.
};

// It remembers the links, so it keeps the cluster in view while the first node is away.
class Monitor {
 public:
  Monitor(std::string address, sdk::ClientOptions options);

  // Each node comes before its replicas. It waits up to `patience` for the nodes that answered the
  // last time, and not for the others. Fails only if the first node has never answered.
  absl::StatusOr<std::vector<NodeStats>> Poll(absl::Duration patience);

 private:
  using Answer = absl::StatusOr<sdk::NodeActivity>;

  struct Peer {
    absl::StatusOr<sdk::AdminClient> client;
    std::future<Answer> call;
    bool wanted = true;  // Whether the last view had it.
    bool well = true;    // Whether it answered the last time.
    Answer answer;
    NodeReport report;
  };

  Peer& Ask(const std::string& address);
  static bool IsPending(const Peer& node);
  static void Await(Peer& node, absl::Duration patience);

  const std::string first_;
  const sdk::ClientOptions options_;
  std::map<std::string, Peer> nodes_;  // By address.
};

}  // namespace lapse::cli
