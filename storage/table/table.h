#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/random.h"
#include "storage/table/key_hasher.h"
#include "storage/table/minima_tree.h"
#include "storage/table/ref.h"
#include "storage/table/segment.h"

namespace lapse {

// Finds entries by key, by interval of hashes and by deadline. It owns none.
//
// A directory maps the hash's leading bits to segments, which split and merge
// one at a time (extendible hashing). So no call rehashes more than a segment.
//
// Deadlines are summed up by bucket, group of buckets and segment. A summary is
// lowered at once but raised only by a sweep, which keeps writes O(1).
//
// A copy of a table shares its segments, and the two may then belong to different threads. Each
// must call Own() before it changes a cell or an entry, and Release() at its end.
//
// Not thread-safe.
class Table {
 public:
  // For the hashes that begin with the first `prefix_bits` bits of `hash`.
  Table(const KeyHasher& hasher, uint64_t hash, int prefix_bits);

  HashInterval hashes() const {
    return {directory_.front().segment->hashes().first, directory_.back().segment->hashes().last};
  }
  size_t size() const { return size_; }
  size_t memory_bytes() const { return segment_bytes_ + directory_.size() * sizeof(SegmentLink); }
  // Changes whenever cells may have become invalid.
  uint32_t version() const { return version_; }

  BucketArray BucketsOf(uint64_t hash) const { return directory_[DirectoryIndex(hash)].buckets; }
  // Adding a key reads it, and in a large table it is seldom in the CPU's cache.
  const Segment* AddressOfSegment(uint64_t hash) const { return &SegmentOf(hash); }

  [[gnu::always_inline]] Cell Find(std::string_view key, uint64_t hash) const {
    return FindIf(hash, [key](const Entry* entry) { return entry->key() == key; });
  }
  Cell FindByHash(uint64_t hash) const {
    return FindIf(hash, [&](const Entry* entry) { return hasher_(entry->key()) == hash; });
  }

  // Requires: the key is not in the table.
  Cell Insert(uint64_t hash, Entry* entry);
  // Call it when a cell gets another entry, or its entry another deadline.
  void Update(Cell cell, Entry* entry);
  // Repoints the cell of an entry that was copied.
  void Move(const Entry* from, Entry* to);
  // Other cells stay valid, since shrinking waits for Shrink().
  void Erase(Cell cell, uint64_t hash);

  // Copies the segment of `hash` if it is shared. The copy is one more holder of its entries.
  Segment& Own(uint64_t hash);
  // Of the segments that have been copied since the last call.
  size_t TakeCopiedBytes() { return std::exchange(copied_bytes_, 0); }
  // Lets go of all segments, and hands `free` the entries that are left without a holder. Only
  // destruction may follow.
  void Release(absl::FunctionRef<void(Entry*)> free);

  bool wants_shrinking() const { return !sparse_hashes_.empty(); }
  void Shrink();

  // No later than any deadline in the table. kNever or stale if there is none.
  int64_t earliest_ms() const { return minima_.minimum(); }

  struct SweepCursor {
    size_t segment = 0;
    size_t bucket = 0;
  };
  SweepCursor RandomCursor(Random& random) const;

  // Goes round from `cursor` to the next few buckets that may hold a deadline
  // before `before_ms`, and visits each entry there that has any deadline.
  // `visit` may erase that entry. It starts no bucket after `limit` entries,
  // and returns their number, which is 0 if it only corrected a stale summary.
  size_t Sweep(SweepCursor& cursor, int64_t before_ms, size_t limit,
               absl::FunctionRef<void(Cell)> visit);

  // The last hash of an interval from `first` that should hold `count` entries.
  uint64_t IntervalEnd(uint64_t first, size_t count) const;
  // Requires: `interval` lies within the table's hashes.
  void ForEach(HashInterval interval, absl::FunctionRef<void(const Entry&)> visit) const;

  // Requires: not empty.
  Entry* RandomEntry(Random& random) const;
  // Draws `count` entries at random, and overlaps their waits for memory.
  // Requires: a fair share of the entries qualify.
  void Sample(size_t count, bool with_deadline, Random& random,
              absl::FunctionRef<void(const Entry&)> visit) const;

 private:
  // It repeats where the buckets are, so that a lookup need not wait for the segment's own memory.
  struct SegmentLink {
    Segment* segment = nullptr;
    BucketArray buckets;
  };

  template <typename Predicate>
  [[gnu::always_inline]] Cell FindIf(uint64_t hash, Predicate matches) const {
    const SegmentLink& link = directory_[DirectoryIndex(hash)];
    const auto [bucket, cell] = link.buckets.Find(hash, matches);
    return {link.segment, bucket, cell};
  }

  // A shift of 64 goes with a directory of one.
  size_t DirectoryIndex(uint64_t hash) const {
    return (hash >> (shift_ % 64)) & (directory_.size() - 1);
  }
  Segment& SegmentOf(uint64_t hash) const { return *directory_[DirectoryIndex(hash)].segment; }
  int directory_bits() const { return 64 - shift_; }
  // Whether it needs all of the directory's bits.
  bool IsDeepest(const Segment& segment) const { return segment.prefix_bits() == directory_bits(); }

  Segment& AddSegment();
  void RemoveSegment(Segment& segment);
  void Rebuild(Segment& segment, uint64_t hash, int prefix_bits,
               std::span<const HashedEntry> entries, size_t expected = 0);
  void Link(Segment& segment);
  void ResizeDirectory(int bits);
  void Grow(Segment& segment);
  size_t Forecast(const Segment& segment, std::span<const HashedEntry> entries) const;
  // Rebuilds `segment`, and splits it for as long as `expected` entries would not fit.
  void Spread(Segment& segment, uint64_t hash, int prefix_bits, std::span<HashedEntry> entries,
              size_t expected);
  bool MergeWithSibling(Segment& segment);

  std::vector<SegmentLink> directory_;
  int shift_;  // Leaves the bits that the directory goes by, the table's prefix included.
  uint32_t version_ = 0;
  size_t size_ = 0;
  size_t segment_bytes_ = 0;
  const KeyHasher& hasher_;
  const int prefix_bits_;
  std::vector<Ref<Segment>> segments_;  // By Segment::number, as are `minima_`.
  MinimaTree minima_;
  size_t deepest_segments_ = 0;
  std::vector<uint64_t> sparse_hashes_;  // One in each segment that waits for Shrink().
  size_t copied_bytes_ = 0;
};

}  // namespace lapse
