#include "storage/eviction/trimmer.h"

#include <algorithm>
#include <utility>

#include "storage/table/allocator.h"

namespace lapse {
namespace {

constexpr size_t kMib = size_t{1} << 20;
// It keeps each step of defragmenting near a millisecond.
constexpr size_t kBytesBetweenMoves = size_t{32} << 10;

// The most memory that the data should take, with what it has freed.
size_t AllowedBytes(Store& store) {
  // A replica, or a node whose limit was lowered, holds more than its limit.
  const size_t data_bytes = std::max(store.limit().bytes(), store.used_bytes());
  const size_t capacity = store.limit().capacity();
  return data_bytes >= capacity ? capacity : std::min(data_bytes + data_bytes / 16, capacity);
}

}  // namespace

void Trimmer::Trim(size_t bytes) {
  const size_t allowed = AllowedBytes(store_);
  const size_t grown = writer_.grown_bytes() - std::exchange(grown_bytes_, writer_.grown_bytes());
  defragmenter_.Run(std::max(grown, std::exchange(asked_bytes_, 0)));
  Reclaimer& reclaimer = store_.reclaimer();
  while (store_.used_bytes() + reclaimer.counts().pending_bytes + bytes > allowed &&
         reclaimer.FreeOne()) {
  }

  const size_t planned = store_.used_bytes() + 24 * kMib + store_.limit().capacity() / 32;
  size_t resident = ResidentHeapBytes();
  least_resident_bytes_ = std::min(least_resident_bytes_, resident);
  // Free pages that are soon used again do no harm, and would be slow to get back.
  const bool has_grown = resident + bytes > least_resident_bytes_ + std::max(allowed / 32, kMib);
  const bool is_crowded = !store_.HasCapacityFor(bytes + resident - std::min(resident, planned));
  if (is_crowded || (has_grown && resident + bytes > allowed)) {
    ReleaseFreePages();
    least_resident_bytes_ = resident = ResidentHeapBytes();
    defragmenter_.BeginIfWorthwhile();
  }
  bytes_between_checks_ = defragmenter_.running()
                              ? kBytesBetweenMoves
                              : std::clamp(allowed / 256, kLeastBytesBetweenChecks, 16 * kMib);
  excess_bytes_ = resident - std::min(resident, planned);
}

}  // namespace lapse
