#include "common/backpressure.h"

#include <algorithm>

namespace lapse {

void Backpressure::Reader::Recount(bool behind, size_t read_bytes) {
  const absl::Duration now = all_.clock_.Monotonic();
  if (until_) credit_ = std::max(*until_ - now, absl::ZeroDuration());
  credit_ = std::min(credit_ + absl::Seconds(1) * read_bytes / kBytesPerSecond, kMaxCredit);
  if (!behind && !until_) return;
  const MutexLock lock(all_.mutex_);
  std::multiset<absl::Duration>& untils = all_.untils_;
  if (until_) untils.erase(untils.find(*until_));
  until_.reset();
  if (behind) until_ = *untils.insert(now + credit_);
  all_.until_ns_ = untils.empty() ? kNobody : absl::ToInt64Nanoseconds(*untils.rbegin());
}

}  // namespace lapse
