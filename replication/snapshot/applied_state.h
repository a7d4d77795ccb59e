#pragma once

#include <atomic>
#include <cstdint>

#include "common/mutex.h"
#include "replication/log/log.h"
#include "replication/snapshot/replayer.h"

namespace lapse {

// How much of its log a store holds. On a primary that is all of it, and on a replica the derived
// class advances it. Any thread may read it.
class AppliedState {
 public:
  Store& store() const { return store_; }
  Log& log() const { return log_; }

  bool following() const { return following_.load(std::memory_order_acquire); }
  // While true, the store must not be read: it is not whole, or a restart would not bring it back.
  bool loading() const { return replayer_.loading() || in_full_sync_; }
  // The end of what reads can see. Under a stripe's lock it is exact for that stripe.
  uint64_t applied_sequence() const {
    return following() ? replayer_.applied_sequence() : log_.last_sequence();
  }
  // The end of the frames that may be sent to replicas.
  LogPlace sendable_end() const {
    if (!following()) return log_.committed();
    const MutexLock lock(state_mutex_);
    return applied_frames_;
  }

 protected:
  AppliedState(Store& store, Log& log, const std::atomic<bool>& in_full_sync)
      : log_(log), store_(store), in_full_sync_(in_full_sync), replayer_(store, log.files()) {}

  Replayer& replayer() ABSL_EXCLUSIVE_LOCKS_REQUIRED(apply_mutex_) { return replayer_; }

  Log& log_;
  Mutex apply_mutex_;
  std::atomic<bool> following_ = false;
  mutable Mutex state_mutex_;
  LogPlace applied_frames_ ABSL_GUARDED_BY(state_mutex_);

 private:
  Store& store_;
  const std::atomic<bool>& in_full_sync_;
  Replayer replayer_;
};

}  // namespace lapse
