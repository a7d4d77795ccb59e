#include "node/core/slow_log.h"

#include <algorithm>
#include <utility>

namespace lapse {
void SlowLog::Add(Entry entry) {
  const MutexLock lock(mutex_);
  entry.id = next_id_++;
  entries_.push_front(std::move(entry));
  if (entries_.size() > capacity_) entries_.pop_back();
}

std::vector<SlowLog::Entry> SlowLog::Latest(size_t count) const {
  const MutexLock lock(mutex_);
  const auto taken = static_cast<ptrdiff_t>(std::min(count, entries_.size()));
  return {entries_.begin(), entries_.begin() + taken};
}

size_t SlowLog::size() const {
  const MutexLock lock(mutex_);
  return entries_.size();
}

void SlowLog::Clear() {
  const MutexLock lock(mutex_);
  entries_.clear();
}

void SlowLog::SetCapacity(size_t entries) {
  const MutexLock lock(mutex_);
  capacity_ = entries;
  if (entries_.size() > capacity_) entries_.resize(capacity_);
}

}  // namespace lapse
