#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <functional>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/clock.h"
#include "common/mutex.h"
#include "node/config/live_config.h"
#include "node/core/connected_client.h"
#include "node/core/links.h"
#include "node/core/session.h"
#include "replication/journal/journal.h"

namespace lapse {

// Decides whether the node may append to its log, and when a write may be acknowledged. It keeps
// the store's mode in step: only a node that may append takes writes, expires and evicts.
// Thread-safe. A call that may change the mode requires that no stripe is held.
class WriteAdmission {
 public:
  // It tells `clients` when the node stops being the primary, and calls `on_new_mode` for the
  // store.
  WriteAdmission(Journal& journal, Links& links, ClientList& clients, const LiveOptions& options,
                 const Clock& clock, std::function<void()> on_new_mode)
      : journal_(journal),
        links_(links),
        clients_(clients),
        options_(options),
        clock_(clock),
        on_new_mode_(std::move(on_new_mode)) {}

  // The node is a replica while the options name a primary.
  void Configure(const Options& options);
  bool is_replica() const { return is_replica_.load(std::memory_order_acquire); }
  // Call it once the files are loaded.
  void Start();
  bool started() const { return started_.load(std::memory_order_acquire); }

  // Once this returns, nothing is appended to the log for `duration`. Zero ends a pause.
  absl::Status PauseWrites(absl::Duration duration);
  bool writes_paused() const;
  // The same for a change of role, and with no time limit.
  void HoldWrites(bool held);
  bool holds_writes() const { return holds_writes_; }
  // Ends both.
  void ReleaseWrites();

  // Whether a full disk alone keeps the store from taking writes. A flush may then be appended,
  // since it is the way out. It holds while a stripe is held.
  bool takes_flush() const { return takes_flush_; }

  // Catches up with a log that has failed or healed, with the end of a pause, and with the lease.
  void Refresh();
  // Call it before each batch of work, so that a node that has just woken up acts as no primary.
  void CheckLease(absl::Duration now) {
    const Lease& lease = journal_.lease();
    if (!lease.endless() && lacks_lease() != (now >= lease.until())) Refresh();
  }
  // As of the last check.
  bool lacks_lease() const { return lacks_lease_.load(std::memory_order_relaxed); }
  // It has taken writes as the primary, and another may have replaced it. As of the last check.
  bool has_lost_lease() const { return lacks_lease() && !is_replica() && has_led_; }

  bool HasEnoughReplicas() {
    const size_t wanted = options_.min_replicas.load(std::memory_order_relaxed);
    if (wanted == 0) return true;
    if (journal_.in_sync().synchronous()) return journal_.in_sync().listed_replicas() >= wanted;
    return links_.HasGoodReplicas(wanted, absl::Seconds(options_.min_replicas_max_lag_s.load()));
  }
  // Whether replies that speak of these records may be sent.
  bool CanSendReply(const ReplyBarrier& barrier) const {
    const Log& log = journal_.log();
    const uint64_t kept_sequence = std::max(barrier.written_sequence, barrier.replicated_sequence);
    // A primary syncs its log before it becomes a replica.
    return is_replica() || (log.HasCommitted(kept_sequence) &&
                            (log.HasCommitted(barrier.seen_sequence) || log.failing()) &&
                            journal_.in_sync().Allows(kept_sequence));
  }
  // Whether they must never be, since another primary may lack their writes. Ask after
  // CanSendReply().
  bool LostLeaseSinceWrite(const ReplyBarrier& barrier) const {
    return barrier.epoch_number != 0 &&
           (!journal_.lease().Covers(barrier.epoch_number) ||
            journal_.in_sync().LacksReplicasFor(barrier.written_sequence));
  }

 private:
  void NoteLease() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SetStoreMode() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RedirectClients();

  Journal& journal_;
  Links& links_;
  ClientList& clients_;
  const LiveOptions& options_;
  const Clock& clock_;
  const std::function<void()> on_new_mode_;

  mutable Mutex mutex_;  // Also held to change the atomics.
  DuePolicy replica_policy_ ABSL_GUARDED_BY(mutex_) = DuePolicy::kHide;
  std::optional<absl::Duration> paused_until_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> started_ = false;
  std::atomic<bool> is_replica_ = false;
  std::atomic<bool> holds_writes_ = false;
  std::atomic<bool> takes_flush_ = false;
  std::atomic<bool> lacks_lease_ = false;
  std::atomic<bool> has_led_ = false;  // It has held the lease since it was last promoted.
};

}  // namespace lapse
