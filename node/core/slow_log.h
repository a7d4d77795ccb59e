#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "common/mutex.h"

namespace lapse {

// The latest commands that took too long. Thread-safe.
class SlowLog {
 public:
  struct Entry {
    int64_t id = 0;
    int64_t unix_seconds = 0;
    absl::Duration duration;
    // Shortened as in Redis, and without secrets.
    std::vector<std::string> arguments;
    std::string client_address;
    std::string client_name;
  };

  // Gives it its id.
  void Add(Entry entry);
  // Newest first.
  std::vector<Entry> Latest(size_t count) const;
  size_t size() const;
  void Clear();
  void SetCapacity(size_t entries);

 private:
  mutable Mutex mutex_;
  std::deque<Entry> entries_ ABSL_GUARDED_BY(mutex_);  // Newest first.
  size_t capacity_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t next_id_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace lapse
