#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "storage/table/bucket.h"
#include "storage/table/key_hasher.h"
#include "storage/table/ref.h"

namespace lapse {

class Segment;

// Where an entry's address is kept. Valid until its segment is rebuilt.
struct Cell {
  Segment* segment = nullptr;
  Bucket* bucket = nullptr;
  int index = 0;

  explicit operator bool() const { return bucket != nullptr; }
  Entry* entry() const { return bucket->entry(index); }
};

// With all that a rebuild needs, so that it reads each entry once.
struct HashedEntry {
  Entry* entry;
  uint64_t hash;
  int64_t deadline_ms;
};

// The part of a table for all hashes with one prefix: a small open-addressed
// table that is rebuilt whole when it grows or shrinks. Home buckets rise with
// the hash, so an interval of hashes is a run of buckets.
class Segment : public Counted {
 public:
  static constexpr size_t kMaxBuckets = 192;
  static_assert(kMaxBuckets <= BucketArray::kMaxSize);
  static constexpr size_t kEntriesPerBucket = 7;
  static constexpr size_t kMaxEntries = kMaxBuckets * kEntriesPerBucket;
  // Buckets that share one earliest deadline.
  static constexpr size_t kGroupBuckets = 8;

  Segment() = default;
  // Its cells point to the same entries.
  Segment(const Segment& other);

  // Holds `entries` from now on, with room for more, and for `expected`, if kMaxEntries allows.
  // Requires: their hashes begin with the first `prefix_bits` bits of `hash`.
  void Rebuild(uint64_t hash, int prefix_bits, std::span<const HashedEntry> entries,
               size_t expected);
  void CollectInto(std::vector<HashedEntry>& entries, const KeyHasher& hasher) const;
  // Gives the buckets' memory back to the system now. The allocator would keep it a while, in
  // pieces too small for the heap's pages. Only Rebuild() or destruction may follow.
  void ReleaseBuckets();

  int prefix_bits() const { return prefix_bits_; }
  HashInterval hashes() const { return {first_hash_, first_hash_ | UINT64_MAX >> prefix_bits_}; }
  size_t size() const { return size_; }
  bool full() const { return size_ >= bucket_count() * kEntriesPerBucket; }
  bool sparse() const { return size_ * 8 < bucket_count() * kEntriesPerBucket * 3; }
  size_t bucket_count() const { return bucket_count_; }
  size_t memory_bytes() const { return sizeof(Segment) + bucket_count_ * sizeof(Bucket); }

  BucketArray buckets() const { return {buckets_.get(), bucket_count_, prefix_bits_}; }
  Bucket& bucket(size_t index) const { return buckets_[index]; }
  Bucket& Home(uint64_t hash) const { return buckets_[HomeIndex(hash)]; }

  // Requires: not full().
  Cell Insert(uint64_t hash, Entry* entry);
  void Erase(Cell cell, uint64_t hash);

  // Records the deadline that the cell's entry now has. True if it is its group's earliest.
  bool NoteDeadline(Cell cell, int64_t deadline_ms);
  // No later than any deadline here.
  int64_t EarliestMs() const;

  // See Table::Sweep(). `next_bucket` ends at bucket_count() once nothing is left.
  size_t Sweep(size_t& next_bucket, int64_t before_ms, size_t limit,
               absl::FunctionRef<void(Cell)> visit);

  void ForEach(HashInterval interval, const KeyHasher& hasher,
               absl::FunctionRef<void(const Entry&)> visit) const;
  // The same for all of them, which `visit` may free.
  void ForEach(absl::FunctionRef<void(Entry*)> visit) const;

  // Its place in the table's list.
  uint32_t number = 0;

 private:
  size_t HomeIndex(uint64_t hash) const { return buckets().HomeIndex(hash); }
  size_t After(size_t index) const { return buckets().After(index); }
  size_t GroupEnd(size_t index) const;

  uint32_t size_ = 0;
  uint16_t bucket_count_ = 0;
  uint16_t prefix_bits_ = 0;
  std::unique_ptr<Bucket[]> buckets_;
  uint64_t first_hash_ = 0;
  std::array<int64_t, kMaxBuckets / kGroupBuckets> group_earliest_ms_{};
};

}  // namespace lapse
