#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/time/time.h"
#include "common/clock.h"
#include "storage/keyspace/eviction_settings.h"
#include "storage/keyspace/transaction.h"

namespace lapse {

// One thread's share of keeping a store within its memory limit. It samples
// keys from all stripes, holding one at a time, and keeps a pool of the best
// candidates. It does nothing unless the store takes writes.
//
// Not thread-safe. The thread must have no transaction open.
class Evictor {
 public:
  enum class Room : uint8_t {
    kEnough,
    kNotYet,  // The time ran out: call again.
    kNone,    // Over the limit, with no key that may be evicted.
  };

  Evictor(Accessor& accessor, const Clock& clock)
      : accessor_(accessor), store_(accessor.store()), clock_(clock) {}

  // For a write. While a lowered limit is being reached, it makes room for that write alone.
  Room MakeRoom(absl::Duration budget) {
    return store_.over_limit() ? EvictDownTo(store_.limit().ceiling(), budget) : Room::kEnough;
  }
  // For the time between commands. It goes all the way to the limit.
  Room RunSlice(absl::Duration budget);

 private:
  struct Candidate {
    uint64_t worth;  // The lowest goes first.
    uint64_t hash;
    size_t bytes;
    uint32_t database;
    uint32_t mark;
  };

  Room EvictDownTo(size_t bytes, absl::Duration budget);
  bool EvictOne();
  void RecountKeys();
  size_t RandomStripe();
  void FillPool();
  void Consider(uint32_t database, const Entry& entry, size_t pool_size);
  uint64_t WorthOf(const Entry& entry) const;
  bool TryEvict(const Candidate& candidate);
  bool adaptive() const { return settings_.policy.order == EvictionPolicy::Order::kAdaptive; }

  Accessor& accessor_;
  Store& store_;
  const Clock& clock_;
  EvictionSettings settings_;
  uint64_t generation_ = 0;
  std::vector<Candidate> pool_;  // By falling worth.
  size_t evictions_sampled_for_ = 0;

  // Keys that may be evicted, as of a few evictions ago.
  std::array<size_t, Store::kMaxStripes> stripe_keys_{};
  size_t keys_ = 0;
  size_t evictions_until_count_ = 0;
};

}  // namespace lapse
