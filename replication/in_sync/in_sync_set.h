#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "absl/time/time.h"
#include "common/clock.h"
#include "common/mutex.h"
#include "common/wakeup.h"
#include "lapse/v1/replication.pb.h"
#include "replication/log/log.h"

namespace lapse {

// A primary's account of the replicas that may succeed it. It decides which belong on the list in
// etcd, and holds back replies while one that may be on it is too far behind. Thread-safe.
class InSyncSet {
 public:
  // A replica's log, as in v1::Receipt.
  struct Copy {
    uint64_t node_id = 0;
    uint64_t copy_id = 0;
  };

  InSyncSet(Log& log, const Clock& clock) : log_(log), clock_(clock) {}

  // `least_replicas` counts only while `max_loss` is zero.
  void Configure(absl::Duration max_loss, size_t least_replicas);
  // It is notified when Review() may have a replica to add. Call this before any thread starts.
  void set_reviewer(Wakeup& wakeup) { reviewer_ = &wakeup; }
  // Forgets every replica. Requires: the node takes no writes.
  void Reset();

  bool synchronous() const { return synchronous_.load(std::memory_order_relaxed); }
  // Whether regular probes come too seldom for the bound.
  bool wants_receipts() const { return wants_receipts_.load(std::memory_order_relaxed); }
  // Every replica that may be listed has received this much.
  uint64_t received_sequence() const { return received_sequence_; }
  // Whether a client may now be told of that record. Requires: it is committed.
  bool Allows(uint64_t sequence) const {
    return sequence <= received_sequence_ ||
           absl::ToInt64Nanoseconds(clock_.Monotonic()) < allowed_until_ns_;
  }
  // Whether that record must not be acknowledged, as too few listed replicas are left to take it.
  bool LacksReplicasFor(uint64_t sequence) const { return sequence > unreplicated_after_; }
  size_t listed_replicas() const { return listed_replicas_.load(std::memory_order_relaxed); }

  // `asked_at` is when the primary sent the request that the replica has last answered, if any.
  void OnReceipt(uint64_t node_id, const v1::Receipt& receipt,
                 std::optional<absl::Duration> asked_at);

  // The rest is for the thread that keeps the list, which calls Review() several times a second.

  // Which of the `registered` nodes belong on the list. Replies wait for each from now on.
  std::vector<Copy> Review(std::span<const uint64_t> registered);
  // Releases the replicas that have left. Requires: no change of the list is still on its way.
  void OnListed(std::span<const uint64_t> copy_ids);
  // The nodes that are listed, or may come to be.
  std::vector<uint64_t> AwaitedNodes() const;
  // The replicas that have received every committed record, listed or not.
  std::vector<Copy> CompleteCopies() const;

 private:
  // In every state but the first, replies wait for the replica.
  enum class State : uint8_t { kOut, kCatchingUp, kIn, kLeaving };
  struct Replica {
    uint64_t node_id = 0;
    State state = State::kOut;
    bool listed = false;
    bool was_taken_off = false;
    uint64_t received = 0;
    // While it catches up: the last record that may have been acknowledged without regard to it.
    uint64_t goal = 0;
    // Every record that it lacks was committed after this.
    absl::Duration complete_at = -absl::InfiniteDuration();
    absl::Duration answered_at = -absl::InfiniteDuration();
    std::optional<absl::Duration> keeps_up_since;
    std::optional<absl::Duration> slow_since;
  };
  // At that time no record after `sequence` had been committed.
  struct Sample {
    absl::Duration time;
    uint64_t sequence;
  };

  absl::Duration MaxLag() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Duration AddSample() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void UpdateState(Replica& replica, bool registered, absl::Duration now)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void UpdateLimits() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Log& log_;
  const Clock& clock_;
  Wakeup* reviewer_ = nullptr;
  std::atomic<bool> synchronous_ = false;
  std::atomic<bool> wants_receipts_ = false;
  std::atomic<uint64_t> received_sequence_ = UINT64_MAX;
  std::atomic<int64_t> allowed_until_ns_ = INT64_MAX;
  std::atomic<uint64_t> unreplicated_after_ = UINT64_MAX;
  std::atomic<size_t> listed_replicas_ = 0;

  mutable Mutex mutex_;  // Also held to change the atomics.
  absl::Duration max_loss_ ABSL_GUARDED_BY(mutex_) = absl::InfiniteDuration();
  size_t least_replicas_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<uint64_t, Replica> replicas_ ABSL_GUARDED_BY(mutex_);  // By copy id.
  std::deque<Sample> samples_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lapse
