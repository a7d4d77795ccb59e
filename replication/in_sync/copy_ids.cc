#include "replication/in_sync/copy_ids.h"

#include <algorithm>

namespace lapse {

void CopyIds::Begin(uint64_t seed, const v1::CopyRecord& earlier) {
  // A node that starts more often than this between two listings counts as unlisted.
  constexpr int kMostEarlierIds = 32;
  const MutexLock lock(mutex_);
  random_ = Random(seed);
  const auto& ids = earlier.ids();
  ids_.assign(ids.end() - std::min(ids.size(), kMostEarlierIds), ids.end());
  ids_.push_back(random_.Next());
}

void CopyIds::Forget() {
  const MutexLock lock(mutex_);
  if (!ids_.empty()) ids_ = {random_.Next()};
}

uint64_t CopyIds::current() const {
  const MutexLock lock(mutex_);
  return ids_.empty() ? 0 : ids_.back();
}

std::vector<uint64_t> CopyIds::all() const {
  const MutexLock lock(mutex_);
  return ids_;
}

}  // namespace lapse
