#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>

#include "storage/table/entry.h"
#include "storage/table/prefetch.h"

namespace lapse {

static_assert(std::endian::native == std::endian::little);

// The earliest deadline where there is none. Later deadlines, from the year
// 10889 on, are summed up as the moment before it.
inline constexpr int64_t kNever = (int64_t{1} << 48) - 1;

// A set of a bucket's cells, to loop over.
class CellSet {
 public:
  // The top bit of each byte of `bits` stands for a cell.
  explicit CellSet(uint64_t bits) : bits_(bits) {}

  bool empty() const { return bits_ == 0; }
  int operator*() const { return std::countr_zero(bits_) / 8; }
  void operator++() { bits_ &= bits_ - 1; }
  bool operator==(const CellSet&) const = default;
  CellSet begin() const { return *this; }
  static CellSet end() { return CellSet(0); }

 private:
  uint64_t bits_;
};

// One cache line of the table: eight entries' addresses, and a byte of each
// one's hash. The eight bytes are compared at once, inside one 64-bit word.
class alignas(64) Bucket {
 public:
  static constexpr int kCells = 8;

  // From the hash's low bits, since the high ones choose the bucket. 0 marks an empty cell.
  static uint8_t TagOf(uint64_t hash) { return std::max<uint8_t>(hash & 0xff, 1); }

  CellSet Matching(uint8_t tag) const { return CellSet(ZeroBytes(tags_ ^ (kLowBits * tag))); }
  CellSet Vacant() const { return CellSet(ZeroBytes(tags_)); }
  CellSet Occupied() const { return CellSet(ZeroBytes(tags_) ^ kHighBits); }
  CellSet WithDeadline() const {
    const uint64_t bit_in_own_byte = (kLowBits * deadline_mask_) & 0x8040201008040201;
    return CellSet(ZeroBytes(bit_in_own_byte) ^ kHighBits);
  }

  // Null if the cell is vacant.
  Entry* entry(int cell) const { return reinterpret_cast<Entry*>(Load48(addresses_[cell])); }
  void set_entry(int cell, Entry* entry) {
    Store48(addresses_[cell], reinterpret_cast<uintptr_t>(entry));
  }

  void Fill(int cell, uint8_t tag, Entry* entry) {
    tags_ |= uint64_t{tag} << (8 * cell);
    set_entry(cell, entry);
  }
  void Vacate(int cell) {
    tags_ &= ~(uint64_t{0xff} << (8 * cell));
    set_entry(cell, nullptr);
    SetHasDeadline(cell, false);
  }

  bool has_deadline(int cell) const { return (deadline_mask_ >> cell & 1) != 0; }
  void SetHasDeadline(int cell, bool has_deadline) {
    deadline_mask_ = (deadline_mask_ & ~(1 << cell)) | has_deadline << cell;
    if (deadline_mask_ == 0) set_earliest_ms(kNever);
  }

  // No later than any deadline here.
  int64_t earliest_ms() const { return static_cast<int64_t>(Load48(earliest_ms_)); }
  void set_earliest_ms(int64_t deadline_ms) { Store48(earliest_ms_, deadline_ms); }

  // Whether an entry found this bucket full and went on to the next. A count
  // that reaches its maximum stays there until the segment is rebuilt.
  bool overflowed() const { return overflow_count_ > 0; }
  void AddOverflow() { overflow_count_ += overflow_count_ < UINT8_MAX; }
  void RemoveOverflow() { overflow_count_ -= overflow_count_ < UINT8_MAX; }

 private:
  static constexpr uint64_t kLowBits = 0x0101010101010101;
  static constexpr uint64_t kHighBits = 0x8080808080808080;

  static uint64_t ZeroBytes(uint64_t word) {
    return ~(((word & ~kHighBits) + ~kHighBits) | word) & kHighBits;
  }

  // Linux keeps addresses within 48 bits unless a program asks for more.
  using Bytes48 = uint8_t[6];
  static uint64_t Load48(const Bytes48& bytes) {
    uint32_t low = 0;
    uint16_t high = 0;
    std::memcpy(&low, bytes, sizeof(low));
    std::memcpy(&high, bytes + sizeof(low), sizeof(high));
    return uint64_t{high} << 32 | low;
  }
  static void Store48(Bytes48& bytes, uint64_t value) { std::memcpy(bytes, &value, sizeof(bytes)); }

  uint64_t tags_ = 0;
  Bytes48 addresses_[kCells] = {};
  Bytes48 earliest_ms_ = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
  uint8_t overflow_count_ = 0;
  uint8_t deadline_mask_ = 0;
};

static_assert(sizeof(Bucket) == 64);

// A segment's buckets, and all that it takes to find a hash among them, in one word. It owns none.
class BucketArray {
 public:
  static constexpr size_t kMaxSize = UINT8_MAX;

  BucketArray() = default;
  // For the hashes that share their first `prefix_bits` bits.
  BucketArray(Bucket* first, size_t size, int prefix_bits)
      : word_(reinterpret_cast<uintptr_t>(first) << 16 | size << 8 | prefix_bits) {}
  bool operator==(const BucketArray&) const = default;

  size_t size() const { return word_ >> 8 & UINT8_MAX; }
  int prefix_bits() const { return word_ & UINT8_MAX; }
  size_t HomeIndex(uint64_t hash) const { return (hash << prefix_bits() >> 32) * size() >> 32; }
  size_t After(size_t index) const { return index + 1 == size() ? 0 : index + 1; }

  // The buckets need not exist any more.
  void PrefetchHome(uint64_t hash) const {
    const uintptr_t home = (word_ >> 16) + HomeIndex(hash) * sizeof(Bucket);
    PrefetchLine(reinterpret_cast<const void*>(home));
    // A full bucket spills into the next.
    PrefetchLine(reinterpret_cast<const void*>(home + sizeof(Bucket)));
  }

  // The bucket and the cell of the first entry with this hash's tag that `matches`, or null.
  template <typename Predicate>
  [[gnu::always_inline]] std::pair<Bucket*, int> Find(uint64_t hash, Predicate matches) const {
    const uint8_t tag = Bucket::TagOf(hash);
    size_t index = HomeIndex(hash);
    for (size_t probes = size(); probes > 0; --probes, index = After(index)) {
      Bucket& bucket = reinterpret_cast<Bucket*>(word_ >> 16)[index];
      for (const int cell : bucket.Matching(tag)) {
        if (matches(bucket.entry(cell))) return {&bucket, cell};
      }
      if (!bucket.overflowed()) break;
    }
    return {};
  }
  // The first entry that a search for a key would read, or null. It reads only buckets.
  const Entry* LikelyEntry(uint64_t hash) const {
    const auto [bucket, cell] = Find(hash, [](const Entry*) { return true; });
    return bucket != nullptr ? bucket->entry(cell) : nullptr;
  }

 private:
  uint64_t word_ = 0;
};

}  // namespace lapse
