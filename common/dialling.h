#pragma once

#include <mutex>

#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace lapse {

// Call it before making a gRPC channel. gRPC 1.51 takes a lock between connect() and reading errno.
// A process's first wait on any absl::Mutex looks for a file in /sys that is seldom there, so the
// connection would now and then fail with "No such file or directory". This makes that wait.
inline void PrepareToDial() {
  static std::once_flag once;
  std::call_once(once, [] {
    absl::Mutex mutex;
    const absl::MutexLock lock(&mutex);
    const bool never = false;
    mutex.AwaitWithDeadline(absl::Condition(&never), absl::InfinitePast());
  });
}

}  // namespace lapse
