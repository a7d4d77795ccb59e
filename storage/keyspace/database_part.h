#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/numeric/int128.h"
#include "storage/table/entry.h"
#include "storage/table/heap.h"
#include "storage/table/prefetch.h"
#include "storage/table/table.h"

namespace lapse {

// What removing the entry would take off used_bytes(), apart from its share of the table.
inline size_t MemoryOf(const Entry& entry) {
  return Heap::AllocatedBytes(entry.size()) + (entry.boxed() ? entry.object()->memory_bytes() : 0);
}

// The keys of one database in one stripe, with the memory that they lie in. It
// shares nothing, so a flush only has to hand it to the reclaimer.
//
// Not thread-safe.
class DatabasePart {
 public:
  DatabasePart(const KeyHasher& hasher, uint64_t hash, int prefix_bits)
      : table_(hasher, hash, prefix_bits) {}
  ~DatabasePart();

  // For finding entries. They are added, changed and removed by the calls below.
  Table& table() { return table_; }
  const Table& table() const { return table_; }

  // These two take over the reference to the value's object.
  Cell Insert(std::string_view key, uint64_t hash, const Payload& value, int64_t deadline_ms);
  // Returns the old object, unless `value` has the same one.
  [[nodiscard]] ObjectRef Replace(Cell cell, const Payload& value, int64_t deadline_ms);

  // As Replace() for a string, if that would move nothing and leave used_bytes() and the counts as
  // they are. Otherwise it returns false.
  bool TryOverwrite(Cell cell, std::string_view value, int64_t deadline_ms);

  [[nodiscard]] ObjectRef Erase(Cell cell, uint64_t hash);

  // Every write changes them, so with several threads they are often in another core's cache.
  void PrefetchCounts() const { PrefetchLineToWrite(&deadline_sum_ms_); }

  // Call it when an object has changed in place.
  void NoteResize(size_t old_bytes, size_t new_bytes) { object_bytes_ += new_bytes - old_bytes; }

  // Gives back what removals left unused. Afterwards no cell or entry is where it was.
  void Tidy() {
    if (heap_.wants_compacting() || table_.wants_shrinking()) [[unlikely]] {
      CompactAndShrink();
    }
  }

  // An empty part counts for nothing, since no eviction could give its memory back.
  size_t used_bytes() const {
    return table_.size() == 0
               ? 0
               : sizeof(*this) + heap_.used_bytes() + object_bytes_ + table_.memory_bytes();
  }
  size_t page_bytes() const { return heap_.page_bytes(); }
  size_t deadline_count() const { return deadline_count_; }
  absl::int128 deadline_sum_ms() const { return deadline_sum_ms_; }

 private:
  void CompactAndShrink();
  void Count(const Entry& entry, int sign);

  Table table_;
  Heap heap_;
  size_t object_bytes_ = 0;
  size_t deadline_count_ = 0;
  absl::int128 deadline_sum_ms_ = 0;
};

}  // namespace lapse
