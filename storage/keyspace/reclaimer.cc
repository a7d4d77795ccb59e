#include "storage/keyspace/reclaimer.h"

#include <utility>

namespace lapse {

void Reclaimer::Add(ObjectRef object) {
  // A reference that lingered in the queue would make the other holder copy the value to change it.
  if (object.DropIfShared()) return;
  const size_t bytes = object->memory_bytes();
  if (object->slow_to_free()) Enqueue({.owner = std::move(object), .values = 1, .bytes = bytes});
}

void Reclaimer::Add(std::unique_ptr<DatabasePart> part) {
  const size_t values = part->table().size();
  const size_t bytes = part->used_bytes();
  Enqueue({.owner = std::move(part), .values = values, .bytes = bytes});
}

void Reclaimer::Enqueue(Garbage garbage) {
  {
    const MutexLock lock(mutex_);
    counts_.pending_values += garbage.values;
    counts_.pending_bytes += garbage.bytes;
    queue_.push_back(std::move(garbage));
  }
  added_.notify_one();
}

void Reclaimer::Run(const std::stop_token& stop) {
  while (true) {
    {
      MutexLock lock(mutex_);
      const auto any = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return !queue_.empty(); };
      if (!added_.wait(lock, stop, any)) return;
    }
    Drain();
  }
}

void Reclaimer::Drain() {
  while (FreeOne()) {
  }
}

bool Reclaimer::FreeOne() {
  MutexLock lock(mutex_);
  if (queue_.empty()) return false;
  Garbage garbage = std::move(queue_.front());
  queue_.pop_front();
  lock.unlock();
  garbage.owner.emplace<std::unique_ptr<DatabasePart>>();
  lock.lock();
  counts_.pending_values -= garbage.values;
  counts_.pending_bytes -= garbage.bytes;
  counts_.freed_values += garbage.values;
  return true;
}

void Reclaimer::ResetCount() {
  const MutexLock lock(mutex_);
  counts_.freed_values = 0;
}

Reclaimer::Counts Reclaimer::counts() const {
  const MutexLock lock(mutex_);
  return counts_;
}

}  // namespace lapse
