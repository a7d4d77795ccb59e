#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "storage/keyspace/store.h"
#include "storage/table/bucket.h"
#include "storage/table/key_hasher.h"

namespace lapse {

// A batch of keys that one thread is about to look up. It loads their buckets and then their
// entries into the CPU's cache, so that the waits for memory overlap. It never waits for a lock.
//
// Taking a lock waits for the prefetches before it. So it remembers where each part of the table
// last lay, which gives a bucket's address with no lock, and prefetches entries after the last one.
class Lookahead {
 public:
  static constexpr size_t kCapacity = 32;

  explicit Lookahead(Store& store) : store_(store) {}

  // Begins a batch.
  void Clear() { count_ = loading_ = taken_ = 0; }
  // It borrows `key`. A database that does not exist does no harm. Requires: it is not full.
  void Add(uint32_t database, std::string_view key, bool to_write = false);
  // Call it after the last Add().
  void LoadEntries();

  // The keys in turn, for their transactions. Requires: one is left.
  const HashedKey& Take() { return upcoming_[taken_++].key; }
  size_t keys_left() const { return count_ - taken_; }

 private:
  struct Upcoming {
    HashedKey key;
    uint32_t database;
    bool to_write;
    BucketArray loading;  // Where its bucket was taken to be.
  };

  void LoadBuckets();
  // Returns the bits of those whose buckets proved to lie elsewhere, and are loading only now.
  uint32_t LoadEntriesOf(uint32_t key_bits);
  void Remember(uint64_t hash, BucketArray buckets);

  Store& store_;
  std::array<Upcoming, kCapacity> upcoming_{};
  size_t count_ = 0;
  size_t loading_ = 0;  // So many have their buckets on the way.
  size_t taken_ = 0;
  // By the leading bits of a hash. They may be stale, and so are never read through.
  std::vector<BucketArray> last_seen_{2};
  int last_seen_bits_ = 1;
};

}  // namespace lapse
