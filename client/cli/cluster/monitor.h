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

// A second, over the last few seconds.
struct Rates {
  double commands = 0;
  double due_reads_served = 0;
  double due_reads_hidden = 0;
  double stale_reads_refused = 0;
  double expired_keys = 0;
  double evicted_keys = 0;
};

struct NodeStats {
  Member member;
  size_t depth = 0;  // Links between it and its primary.
  // The rest counts only if the node answered.
  bool ready = false;
  uint64_t memory_limit_bytes = 0;
  Rates rates;
  std::optional<double> hit_ratio;         // Unset if there were no reads.
  std::optional<absl::Duration> peak_lag;  // Of the last minute.
  // The limit of the bucket that has it. Unset if no expiry came, and infinite past the last limit.
  std::optional<absl::Duration> window_p99;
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

  struct Watched {
    absl::StatusOr<sdk::AdminClient> client;
    std::future<Answer> call;
    bool wanted = true;  // Whether the last view had it.
    bool well = true;    // Whether it answered the last time.
    Answer answer;
    Sighting sighting;
  };

  Watched& Ask(const std::string& address);
  static bool IsPending(const Watched& node);
  static void Await(Watched& node, absl::Duration patience);

  const std::string first_;
  const sdk::ClientOptions options_;
  std::map<std::string, Watched> nodes_;  // By address.
};

}  // namespace lapse::cli
