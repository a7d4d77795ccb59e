#pragma once

#include <algorithm>
#include <cstdint>

#include "common/mutex.h"

namespace lapse {

// Estimates the size of a snapshot from the last one's. Memory alone is a poor guide: tables take
// none of a snapshot, and a large value's key is repeated in each of its pieces. Thread-safe.
class SnapshotSize {
 public:
  // Data that took `memory_bytes` made a snapshot of `bytes`.
  void Learn(uint64_t bytes, uint64_t memory_bytes) {
    const MutexLock lock(mutex_);
    bytes_ = memory_bytes == 0 ? 0 : bytes;
    memory_bytes_ = memory_bytes;
  }

  uint64_t Estimate(uint64_t memory_bytes) const {
    const MutexLock lock(mutex_);
    if (memory_bytes >= memory_bytes_) return bytes_ + memory_bytes - memory_bytes_;
    const double share = static_cast<double>(memory_bytes) / static_cast<double>(memory_bytes_);
    return static_cast<uint64_t>(share * static_cast<double>(bytes_));
  }

  // Whether the data has changed so much that Estimate() is largely a guess.
  bool IsStale(uint64_t memory_bytes) const {
    constexpr uint64_t kShare = 16;
    const MutexLock lock(mutex_);
    const uint64_t larger = std::max(memory_bytes, memory_bytes_);
    return larger - std::min(memory_bytes, memory_bytes_) > larger / kShare;
  }

 private:
  mutable Mutex mutex_;
  uint64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t memory_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace lapse
