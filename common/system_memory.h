#pragma once

#include <atomic>
#include <cstddef>

// For systems that refuse allocations, as under `ulimit -v` or strict overcommit. A table cannot
// survive a failure in the middle of a change. So a large need is tried beforehand, and a small one
// is met from spare memory that the process keeps mapped and never touches. Thread-safe.

namespace lapse {

// Less is left to the spare memory.
inline constexpr size_t kLargeAllocationBytes = size_t{1} << 20;

// Whether the system would give that much now.
bool CanAllocate(size_t bytes);

// Maps the spare memory, and has `new` draw on it. Call it once, at the start.
void KeepSpareMemory();
// Call it when malloc() fails, and try again. It throws std::bad_alloc if it has nothing to give.
void ReleaseSpareMemory();

inline std::atomic<bool>& SpareMemoryReleased() {
  static std::atomic<bool> released = false;
  return released;
}
// For when it has been released: whether data of `used_bytes` may grow again.
bool RecoverSpareMemory(size_t used_bytes);

}  // namespace lapse
