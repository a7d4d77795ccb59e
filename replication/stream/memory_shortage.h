#pragma once

#include <atomic>
#include <cstddef>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/clock.h"
#include "common/mutex.h"
#include "storage/keyspace/memory_limit.h"

namespace lapse {

// Whether a replica has too little memory for its primary's data, and when it is worth trying
// again. Thread-safe.
class MemoryShortage {
 public:
  MemoryShortage(const MemoryLimit& limit, const Clock& clock) : limit_(limit), clock_(clock) {}

  // What the primary sent did not fit. Returns status().
  absl::Status NoteOverflow();
  // The primary has `needed_bytes`, and so sends nothing. Returns status().
  absl::Status NoteRefusal(size_t needed_bytes);
  void NoteFilesTooLarge(const absl::Status& why);
  void End();

  bool lasts() const { return lasts_.load(std::memory_order_relaxed); }
  // An error while it lasts, which says what the replica needs.
  absl::Status status() const;
  // The most `used_memory` of a primary from which a full sync is worth trying.
  size_t room_bytes() const;

 private:
  const MemoryLimit& limit_;
  const Clock& clock_;
  std::atomic<bool> lasts_ = false;
  mutable Mutex mutex_;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  int overflows_ ABSL_GUARDED_BY(mutex_) = 0;  // That came soon after one another.
  absl::Duration overflowed_at_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lapse
