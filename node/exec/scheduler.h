#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "common/mutex.h"
#include "common/wait_signals.h"
#include "storage/waiting/key_queues.h"

namespace lapse {

// One thread's parked connections or calls, in a queue for each reason to wait.
// Requires: no TakeDue() comes between a waiter's look at what it awaits and its Park().
template <typename Waiter>
class Scheduler {
 public:
  // Another thread calls `wake` when TakeDue() may have more to give.
  Scheduler(WaitSignals& signals, std::function<void()> wake)
      : wake_(std::move(wake)), listener_(signals, wake_) {}

  // A waiter may be in several queues. It leaves all of them at its first signal, or at `until`.
  void Park(Waiter* waiter, WaitReason reason, absl::Duration until = absl::InfiniteDuration()) {
    Place& place = places_.try_emplace(waiter, Place{++arrivals_}).first->second;
    queues_[static_cast<size_t>(reason)].try_emplace(place.arrival, waiter);
    if (until >= place.until) return;
    timeouts_.erase({std::exchange(place.until, until), waiter});
    timeouts_.emplace(until, waiter);
  }

  // Makes a waiter due at each signal of its keys. Requires: `keys` does not outlive this.
  void Listen(Waiter* waiter, KeyWaiter& keys) {
    keys.Listen([this, waiter] {
      const MutexLock lock(mutex_);
      signalled_.push_back(waiter);
      if (!has_signalled_.exchange(true)) wake_();
    });
  }

  void Remove(Waiter* waiter) {
    const auto found = places_.extract(waiter);
    if (!found) return;
    for (auto& queue : queues_) queue.erase(found.mapped().arrival);
    timeouts_.erase({found.mapped().until, waiter});
  }

  bool empty() const { return places_.empty(); }
  bool contains(Waiter* waiter) const { return places_.contains(waiter); }

  // The monotonic time by which to call TakeDue(), unless `wake` comes first.
  absl::Duration due_at() const {
    if (has_signalled_) return absl::ZeroDuration();
    for (size_t i = 0; i < kWaitReasons; ++i) {
      if (IsSignalled(i)) return absl::ZeroDuration();
    }
    return timeouts_.empty() ? absl::InfiniteDuration() : timeouts_.begin()->first;
  }

  // Removes those that are to look again at what they await, each queue's oldest first.
  std::vector<Waiter*> TakeDue(absl::Duration now) {
    std::vector<Waiter*> due;
    const auto take = [&](Waiter* waiter) { Remove(due.emplace_back(waiter)); };
    if (has_signalled_) {
      const MutexLock lock(mutex_);
      has_signalled_ = false;
      // It may have left since. If another has its address now, a look does that no harm.
      for (Waiter* waiter : signalled_) {
        if (contains(waiter)) take(waiter);
      }
      signalled_.clear();
    }
    for (size_t i = 0; i < kWaitReasons; ++i) {
      if (!IsSignalled(i)) continue;
      listener_.Arm(static_cast<WaitReason>(i));
      while (!queues_[i].empty()) take(queues_[i].begin()->second);
    }
    while (!timeouts_.empty() && timeouts_.begin()->first <= now) take(timeouts_.begin()->second);
    return due;
  }

 private:
  struct Place {
    uint64_t arrival;
    absl::Duration until = absl::InfiniteDuration();
  };

  // A queue that was not listened for may have missed its signal, and so counts too.
  bool IsSignalled(size_t reason) const {
    return !queues_[reason].empty() && !listener_.armed(static_cast<WaitReason>(reason));
  }

  const std::function<void()> wake_;
  WaitSignals::Listener listener_;
  Mutex mutex_;
  std::vector<Waiter*> signalled_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> has_signalled_ = false;
  uint64_t arrivals_ = 0;
  absl::flat_hash_map<Waiter*, Place> places_;
  std::array<absl::btree_map<uint64_t, Waiter*>, kWaitReasons> queues_;
  absl::btree_set<std::pair<absl::Duration, Waiter*>> timeouts_;
};

}  // namespace lapse
