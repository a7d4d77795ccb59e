#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "absl/time/time.h"
#include "common/clock.h"
#include "common/mutex.h"
#include "lapse/v1/replication.pb.h"

namespace lapse {

// The time for which a node is sure that no other is the primary. Where roles are set by hand it
// never ends. Times are on the monotonic clock. Thread-safe.
//
// It rests on the lease in etcd, for as long as the listed replicas have promised to respect that,
// since etcd may revoke a lease early. Or it rests on promises alone, if all members lose etcd.
class Lease {
 public:
  struct Terms {
    uint64_t epoch_number = 0;
    absl::Duration etcd_until;
    // Ids of other nodes.
    std::vector<uint64_t> listed;
    std::vector<uint64_t> registered;
  };

  explicit Lease(const Clock& clock) : clock_(clock) {}

  void Hold(Terms terms);
  // Says that this node has lost etcd, so that promises count until then.
  void GoOnWithoutEtcd(absl::Duration until);
  void End();
  // Ends it. Requires: the next primary has every record.
  void HandOver();

  // What to send to a replica. Empty unless the node is the elected primary.
  std::optional<v1::PromiseRequest> Ask() const;
  // False if the node is not in the terms, so that its promise does not count.
  bool OnPromise(uint64_t node_id, const v1::Promise& promise);

  bool endless() const { return until_ns_.load(std::memory_order_relaxed) == kEndless; }
  absl::Duration until() const { return absl::Nanoseconds(until_ns_.load()); }
  bool held() const { return endless() || NowNs() < until_ns_; }
  bool rests_on_promises() const;
  // The last that it was held for. 0 without etcd.
  uint64_t epoch_number() const { return epoch_number_; }

  // Whether a client may now be told that its write in that epoch was made.
  bool Covers(uint64_t epoch_number) const {
    // The epoch is read after the time, so that a later epoch's time is never taken for its own.
    return endless() || (held() && epoch_number == epoch_number_) ||
           epoch_number == handed_over_epoch_;
  }

 private:
  static constexpr int64_t kEndless = INT64_MAX;

  struct Promised {
    absl::Duration until = -absl::InfiniteDuration();
    absl::Duration without_etcd_until = -absl::InfiniteDuration();
  };

  int64_t NowNs() const { return absl::ToInt64Nanoseconds(clock_.Monotonic()); }
  // Requires: there are terms.
  void UpdateEnd() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Clock& clock_;
  std::atomic<int64_t> until_ns_ = kEndless;
  std::atomic<uint64_t> epoch_number_ = 0;
  std::atomic<uint64_t> handed_over_epoch_ = 0;

  mutable Mutex mutex_;  // Also held to change the atomics.
  std::optional<Terms> terms_ ABSL_GUARDED_BY(mutex_);
  absl::Duration without_etcd_until_ ABSL_GUARDED_BY(mutex_) = -absl::InfiniteDuration();
  // By node id, for those in the terms.
  std::map<uint64_t, Promised> promised_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lapse
