#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <stop_token>
#include <variant>

#include "absl/base/thread_annotations.h"
#include "common/mutex.h"
#include "storage/keyspace/database_part.h"
#include "storage/table/object.h"

namespace lapse {

// Frees large things away from the threads that serve clients. Thread-safe.
class Reclaimer {
 public:
  struct Counts {
    uint64_t pending_values = 0;
    uint64_t pending_bytes = 0;
    uint64_t freed_values = 0;
  };

  // An object that is quick to free is freed at once.
  void Add(ObjectRef object);
  void Add(std::unique_ptr<DatabasePart> part);

  // Frees what is added until it is told to stop. For a thread of its own.
  void Run(const std::stop_token& stop);
  // Frees what has been added so far.
  void Drain();
  // False if nothing waits.
  bool FreeOne();

  Counts counts() const;
  // Sets `freed_values` to zero.
  void ResetCount();

 private:
  struct Garbage {
    std::variant<ObjectRef, std::unique_ptr<DatabasePart>> owner;
    uint64_t values = 0;
    uint64_t bytes = 0;
  };

  void Enqueue(Garbage garbage);

  mutable Mutex mutex_;
  std::condition_variable_any added_;
  std::deque<Garbage> queue_ ABSL_GUARDED_BY(mutex_);
  Counts counts_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lapse
