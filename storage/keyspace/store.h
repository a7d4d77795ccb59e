#pragma once

#include <algorithm>
#include <atomic>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/numeric/int128.h"
#include "common/brief_mutex.h"
#include "common/histogram.h"
#include "common/mutex.h"
#include "storage/keyspace/database_part.h"
#include "storage/keyspace/eviction_settings.h"
#include "storage/keyspace/hit_density.h"
#include "storage/keyspace/key_event.h"
#include "storage/keyspace/memory_limit.h"
#include "storage/keyspace/reclaimer.h"
#include "storage/keyspace/use_clock.h"
#include "storage/table/key_hasher.h"
#include "storage/table/pins.h"
#include "storage/waiting/key_queues.h"

namespace lapse {

class SnapshotCoverage;

// What a lookup does with a key that is past its deadline.
enum class DuePolicy : uint8_t {
  kExpire,  // Removes it. Only under this policy does active expiry run.
  kHide,    // Treats it as missing, and leaves it.
  kServe,   // Treats it as live.
};

// Events since the start or the last ResetCounters().
struct StoreCounters {
  uint64_t hits = 0;
  uint64_t misses = 0;
  uint64_t expired_lazily = 0;
  uint64_t expired_actively = 0;
  uint64_t evicted = 0;
  uint64_t due_reads_served = 0;
  uint64_t due_reads_hidden = 0;

  uint64_t expired() const { return expired_lazily + expired_actively; }
  StoreCounters& operator+=(const StoreCounters& other);
};

// Due keys are included.
struct KeyCounts {
  uint64_t keys = 0;
  uint64_t with_deadline = 0;
  absl::int128 deadline_sum_ms = 0;

  KeyCounts& operator+=(const KeyCounts& other);
};

struct StoreStats {
  StoreCounters counters;
  KeyCounts total;
  std::vector<KeyCounts> databases;
  size_t page_bytes = 0;
  // From a key's deadline to its expiry here. It is never reset.
  Histogram expiry_delay;
};

// Names a watched key. Should two keys ever share one, a watcher gives up for nothing.
struct KeyId {
  uint64_t hash;
  uint32_t database;

  auto operator<=>(const KeyId&) const = default;
};

// What a stripe's lock guards.
struct StripeData {
  struct Watched {
    size_t watchers = 0;
    uint64_t writes = 0;
  };

  std::vector<std::unique_ptr<DatabasePart>> parts;   // By database; may be null without keys.
  std::unique_ptr<std::map<KeyId, Watched>> watched;  // Null while there are none.
  StoreCounters counters;
  HitDensity::Observed observed;
};

// What a read needs comes first, so that one cache line moves between cores for it. Any thread may
// read the atomics, but only the lock's holder writes them.
struct alignas(64) Stripe {
  BriefMutex mutex;
  std::atomic<int64_t> earliest_ms = kNever;  // No later than any deadline here.
  StripeData data ABSL_GUARDED_BY(mutex);
  std::atomic<size_t> keys = 0;
  std::atomic<size_t> deadline_keys = 0;
  LiveHistogram expiry_delay;

  // For a holder that clang cannot see: one that tried the lock, or took a set of them.
  StripeData& held_data() ABSL_NO_THREAD_SAFETY_ANALYSIS { return data; }
  // They wrap around to subtract.
  void AddKeys(size_t added, size_t added_with_deadline) {
    constexpr auto kRelaxed = std::memory_order_relaxed;
    keys.store(keys.load(kRelaxed) + added, kRelaxed);
    deadline_keys.store(deadline_keys.load(kRelaxed) + added_with_deadline, kRelaxed);
  }
};

// What the Defragmenters of a store's threads share.
struct DefragmentingPass {
  std::atomic<bool> running = false;
  std::atomic<uint64_t> next_hash = 0;
  std::atomic<size_t> least_waste_bytes = 0;  // Since the last one ended.
};

// The keyspace. The top bits of a key's hash choose its stripe, and each stripe
// has its own lock. Keys are read and changed through a Transaction.
//
// Thread-safe. No call may be made by a thread that holds a stripe, unless it is a plain accessor.
class Store {
 public:
  static constexpr size_t kMaxStripes = 64;

  struct Shape {
    uint32_t databases = 16;
    // A power of two, from 2 to kMaxStripes.
    size_t stripes = 16;
  };

  Store(Shape shape, uint64_t hash_seed);

  uint32_t databases() const { return databases_; }
  size_t stripe_count() const { return stripes_.size(); }
  size_t StripeOf(uint64_t hash) const { return hash >> (64 - stripe_bits_); }
  HashInterval HashesOf(size_t stripe) const;
  Stripe& stripe(size_t index) { return stripes_[index]; }
  Stripe& StripeFor(uint64_t hash) { return stripes_[StripeOf(hash)]; }

  // Stays valid for the store's life, but Reset() may put another in its place.
  const KeyHasher& hasher() const { return *hasher_.load(std::memory_order_acquire); }

  // Drops every key, telling no sink, and hashes with `hash_seed` from now on.
  void Reset(uint64_t hash_seed);

  // Once this returns, no transaction runs under the old settings. One that is paused must look at
  // mode_changes() before it goes on.
  void SetMode(DuePolicy policy, bool takes_writes);
  bool HasMode(DuePolicy policy, bool takes_writes) const {
    return due_policy_ == policy && takes_writes_ == takes_writes;
  }
  // Requires: a stripe is held.
  uint64_t mode_changes() const { return mode_changes_; }
  // Whether a transaction has let go of the stripes for a moment. No key may change meanwhile.
  bool paused() const { return paused_.load(std::memory_order_relaxed); }
  // Whether clients may write, and keys be evicted for them. It holds while a stripe is held.
  bool takes_writes() const { return takes_writes_.load(std::memory_order_relaxed) && !paused(); }
  DuePolicy due_policy() const {
    return paused() ? DuePolicy::kHide : due_policy_.load(std::memory_order_relaxed);
  }

  // `listener` is called, under the stripe's lock, when its `earliest_ms` falls. Set it before use.
  using DeadlineListener = std::function<void(size_t stripe, int64_t earliest_ms)>;
  void set_deadline_listener(DeadlineListener listener) { listener_ = std::move(listener); }

  // From now on `listener` hears of the events whose EventClass is among `classes`.
  void SetEventListener(uint16_t classes, KeyEventListener listener);

  // Those of the snapshots being written, which follow every change. Requires: all stripes.
  std::vector<SnapshotCoverage*>& snapshots() { return snapshots_; }

  // It takes an Evictor to act on them.
  void SetEviction(const EvictionSettings& settings);
  MemoryLimit& limit() { return limit_; }
  bool over_limit() const { return limit_.bytes() != SIZE_MAX && used_bytes() > limit_.bytes(); }
  bool HasCapacityFor(size_t bytes) const { return used_bytes() + bytes <= limit_.capacity(); }
  UseClock& use_clock() { return use_clock_; }
  HitDensity& hit_density() { return hit_density_; }

  // In all databases, as of the last transactions that ended. They take no lock.
  size_t Keys(bool with_deadline) const;
  size_t KeysIn(size_t index, bool with_deadline) const {
    const Stripe& counted = stripes_[index];
    return (with_deadline ? counted.deadline_keys : counted.keys).load(std::memory_order_relaxed);
  }

  // In entries, objects, tables and ghosts. What waits to be freed is left out.
  size_t used_bytes() const {
    return used_bytes_.load(std::memory_order_relaxed) + hit_density_.ghost_bytes();
  }
  // The most since the start or the last ResetCounters().
  size_t peak_bytes() const { return std::max(peak_bytes_.load(), used_bytes()); }
  // Sums up one stripe at a time. While a transaction is paused it gives its last result again.
  StoreStats Stats();
  void ResetCounters();

  Reclaimer& reclaimer() { return reclaimer_; }
  Pins& pins() { return pins_; }
  KeyQueues& key_queues() { return key_queues_; }
  // Whether writes that need memory should wait for a Pin to be dropped. No eviction frees what the
  // pins alone keep, so it may take the store only a little past its limit.
  bool pins_keep_too_much() const { return pins_.bytes() > 0 && PinsExceedRoom(); }
  DefragmentingPass& defragmenting_pass() { return defragmenting_pass_; }

 private:
  friend class LockedStripes;
  friend class Transaction;

  // `bytes` wraps around to subtract.
  void AddUsedBytes(size_t bytes);
  bool PinsExceedRoom() const;

  const uint32_t databases_;
  const int stripe_bits_;
  std::vector<Stripe> stripes_;
  DeadlineListener listener_;

  // These change only while every stripe is held, so any one is enough to read them.
  std::vector<std::unique_ptr<const KeyHasher>> hashers_;
  std::atomic<const KeyHasher*> hasher_ = nullptr;
  std::atomic<DuePolicy> due_policy_ = DuePolicy::kExpire;
  std::atomic<bool> takes_writes_ = true;
  std::atomic<bool> paused_ = false;
  uint64_t mode_changes_ = 0;
  EvictionSettings eviction_;
  uint16_t event_classes_ = 0;
  std::vector<SnapshotCoverage*> snapshots_;
  KeyEventListener event_listener_;
  uint64_t resets_ = 0;

  MemoryLimit limit_;
  UseClock use_clock_;
  HitDensity hit_density_;
  DefragmentingPass defragmenting_pass_;

  alignas(64) std::atomic<size_t> used_bytes_ = 0;
  std::atomic<size_t> peak_bytes_ = 0;  // Noted when memory falls, which is rarer than growth.
  Reclaimer reclaimer_;
  alignas(64) Pins pins_;
  alignas(64) KeyQueues key_queues_;

  Mutex stats_mutex_;
  StoreStats last_stats_ ABSL_GUARDED_BY(stats_mutex_);
};

}  // namespace lapse
