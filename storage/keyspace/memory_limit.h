#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "common/mutex.h"

namespace lapse {

// A store's memory limit, and how far it has got in meeting it. Thread-safe.
class MemoryLimit {
 public:
  void Set(size_t limit_bytes, size_t capacity_bytes, size_t used_bytes) {
    const MutexLock lock(mutex_);
    capacity_ = capacity_bytes;
    bytes_ = limit_bytes > 0 ? limit_bytes : SIZE_MAX;
    ceiling_ = std::max<size_t>(bytes_, used_bytes);
    ++generation_;
  }

  // Changes whenever the eviction settings may have.
  uint64_t generation() const { return generation_.load(std::memory_order_acquire); }

  // SIZE_MAX if there is no limit.
  size_t bytes() const { return bytes_.load(std::memory_order_relaxed); }
  // Whether the store could hold a value of this size, with what it needs around it.
  bool Admits(size_t value_bytes) const {
    constexpr size_t kOverheadBytes = size_t{16} << 10;
    return value_bytes + std::min(value_bytes, kOverheadBytes) <= bytes();
  }

  // The most that the machine has room for. It bounds what is loaded or replicated, which the
  // limit does not.
  size_t capacity() const { return capacity_.load(std::memory_order_relaxed); }

  // Writes wait while more than this is used. It is the limit, except that after
  // the limit is lowered it follows the memory down, so that writes go on meanwhile.
  size_t ceiling() const { return ceiling_.load(std::memory_order_relaxed); }
  void LowerCeiling(size_t used_bytes) {
    if (ceiling() == bytes()) return;
    const MutexLock lock(mutex_);
    ceiling_ = std::clamp(used_bytes, bytes(), ceiling());
  }

 private:
  Mutex mutex_;  // Held to write the rest, which any thread may read.
  std::atomic<uint64_t> generation_ = 0;
  std::atomic<size_t> bytes_ = SIZE_MAX;
  std::atomic<size_t> ceiling_ = SIZE_MAX;
  std::atomic<size_t> capacity_ = INT64_MAX;
};

}  // namespace lapse
