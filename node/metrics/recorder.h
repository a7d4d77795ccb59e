#pragma once

#include <deque>
#include <map>
#include <string>
#include <thread>

#include "absl/time/time.h"
#include "common/histogram.h"
#include "common/mutex.h"
#include "common/wakeup.h"
#include "lapse/v1/admin.pb.h"
#include "storage/keyspace/store.h"

namespace lapse {

class Node;

// Samples a node once a second, on a thread of its own, and keeps the last ten minutes.
// Thread-safe.
class Recorder {
 public:
  static constexpr absl::Duration kSpan = absl::Minutes(10);

  explicit Recorder(Node& node);

  // Fills in the uptime, the samples of the last `span`, the window and the replicas.
  void Report(absl::Duration span, v1::ActivityResponse& report) const;

 private:
  // Times are the node's uptime.
  struct Second {
    absl::Duration at;
    v1::Sample sample;
    Histogram window;  // As it stood before this second.
  };
  struct Totals {
    StoreCounters store;
    absl::Duration at;
    uint64_t commands = 0;
    uint64_t stale_reads_refused = 0;
    Histogram window;
  };
  struct Replica {
    std::string link_address;
    absl::Duration seen_at;
  };

  static v1::Sample SampleOf(const Totals& before, const Totals& now);
  void TakeSample();
  void NoteReplicas(absl::Duration now) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Node& node_;
  mutable Mutex mutex_;
  std::deque<Second> seconds_ ABSL_GUARDED_BY(mutex_);
  Totals last_ ABSL_GUARDED_BY(mutex_);
  // By address. A report adds to them too, so that one that it has shown cannot just vanish.
  mutable std::map<std::string, Replica> replicas_ ABSL_GUARDED_BY(mutex_);
  Wakeup wakeup_;
  std::jthread thread_;
};

}  // namespace lapse
