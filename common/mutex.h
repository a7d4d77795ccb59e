#pragma once

#include <mutex>

#include "absl/base/thread_annotations.h"

// Locks whose rules clang checks: say what each guards with ABSL_GUARDED_BY, and which functions
// need it held with ABSL_EXCLUSIVE_LOCKS_REQUIRED. docs/architecture.md has the order of all locks.
namespace lapse {

// Debian's absl::Mutex is slow, and ThreadSanitizer cannot see it.
class ABSL_LOCKABLE Mutex : public std::mutex {};

// Holds a Mutex or a BriefMutex. A std::condition_variable can wait on the former's.
template <typename Lockable>
class ABSL_SCOPED_LOCKABLE MutexLock : public std::unique_lock<Lockable> {
 public:
  explicit MutexLock(Lockable& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex)
      : std::unique_lock<Lockable>(mutex) {}
  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;
  ~MutexLock() ABSL_UNLOCK_FUNCTION() = default;

  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { std::unique_lock<Lockable>::lock(); }
  void unlock() ABSL_UNLOCK_FUNCTION() { std::unique_lock<Lockable>::unlock(); }
};
explicit MutexLock(Mutex&) -> MutexLock<std::mutex>;

}  // namespace lapse
