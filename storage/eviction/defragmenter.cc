#include "storage/eviction/defragmenter.h"

#include <algorithm>
#include <string_view>

#include "storage/keyspace/walks.h"
#include "storage/table/allocator.h"

namespace lapse {
namespace {

// Each byte that is written may leave a hole of one byte. So a pass ends before holes have grown by
// more than this share of the data.
constexpr size_t kMovedPerWrittenByte = 16;
// Of the data: the holes that are always tolerated, and their growth since the last pass.
constexpr size_t kToleratedShare = 16;
constexpr size_t kGrowthShare = 32;
constexpr size_t kLeastGrowthBytes = size_t{1} << 20;
// What looking at an entry or taking a lock counts as.
constexpr size_t kStepBytes = 128;

}  // namespace

void Defragmenter::BeginIfWorthwhile() {
  if (running()) return;
  const size_t waste = WastedHeapBytes();
  const size_t least = std::min(pass_.least_waste_bytes.load(), waste);
  pass_.least_waste_bytes = least;
  const size_t used = store_.used_bytes();
  if (waste >
      std::max(used / kToleratedShare, least + std::max(used / kGrowthShare, kLeastGrowthBytes))) {
    pass_.running = true;
  }
}

void Defragmenter::Run(size_t written_bytes) {
  if (!running()) return;
  SetThreadCache(false);
  for (size_t done = 0; running() && done < written_bytes * kMovedPerWrittenByte;) {
    done += kStepBytes + (keys_.empty() ? TakeKeys() : MoveSome());
  }
  SetThreadCache(true);
  if (!running()) pass_.least_waste_bytes = WastedHeapBytes();
}

size_t Defragmenter::TakeKeys() {
  uint64_t first = pass_.next_hash;
  const LockedStripes locked(store_, StripeSet::Of(store_.StripeOf(first)), IfPaused::kEnter);
  const uint64_t last = ChunkEnd(locked, first);
  if (!pass_.next_hash.compare_exchange_strong(first, last + 1)) return 0;
  if (last == UINT64_MAX) pass_.running = false;
  size_t bytes = 0;
  ForEachEntry(locked, {first, last}, [&](uint32_t database, const Entry& entry) {
    bytes += kStepBytes;
    if (entry.boxed()) keys_.emplace_back(database, entry.key());
  });
  return bytes;
}

size_t Defragmenter::MoveSome() {
  Object::Moved moved;
  {
    const std::string_view key = keys_.back().second;
    Transaction transaction(accessor_, KeyList{{&key, 1}});
    if (store_.paused()) return 0;
    Item item = transaction.Find(keys_.back().first, key, Lookup::kPeek);
    moved = transaction.MoveSome(item, cursor_);
  }
  cursor_ = moved.cursor;
  if (cursor_ == 0) keys_.pop_back();
  return moved.bytes;
}

}  // namespace lapse
