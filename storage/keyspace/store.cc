#include "storage/keyspace/store.h"

#include <bit>
#include <utility>

#include "common/check.h"
#include "common/mutex.h"
#include "storage/keyspace/transaction.h"

namespace lapse {

StoreCounters& StoreCounters::operator+=(const StoreCounters& other) {
  hits += other.hits;
  misses += other.misses;
  expired_lazily += other.expired_lazily;
  expired_actively += other.expired_actively;
  evicted += other.evicted;
  due_reads_served += other.due_reads_served;
  due_reads_hidden += other.due_reads_hidden;
  return *this;
}

KeyCounts& KeyCounts::operator+=(const KeyCounts& other) {
  keys += other.keys;
  with_deadline += other.with_deadline;
  deadline_sum_ms += other.deadline_sum_ms;
  return *this;
}

Store::Store(Shape shape, uint64_t hash_seed)
    : databases_(shape.databases),
      stripe_bits_(std::countr_zero(shape.stripes)),
      stripes_(shape.stripes),
      hit_density_(shape.stripes),
      last_stats_{.databases = std::vector<KeyCounts>(shape.databases)} {
  LAPSE_CHECK(std::has_single_bit(shape.stripes) && stripe_bits_ > 0 &&
              shape.stripes <= kMaxStripes);
  for (Stripe& stripe : stripes_) stripe.held_data().parts.resize(databases_);
  hasher_ = hashers_.emplace_back(std::make_unique<KeyHasher>(hash_seed)).get();
}

HashInterval Store::HashesOf(size_t stripe) const {
  const uint64_t first = stripe << (64 - stripe_bits_);
  return {first, first | UINT64_MAX >> stripe_bits_};
}

void Store::Reset(uint64_t hash_seed) {
  Accessor accessor = Accessor::ForReplay(*this);
  Transaction transaction(accessor, kAllStripes);
  transaction.FlushAll();
  ++resets_;
  if (hash_seed == hasher().seed()) return;
  hasher_ = hashers_.emplace_back(std::make_unique<KeyHasher>(hash_seed)).get();
}

void Store::SetMode(DuePolicy policy, bool takes_writes) {
  const LockedStripes locked(*this, kAllStripes, IfPaused::kEnter);
  ++mode_changes_;
  due_policy_ = policy;
  takes_writes_ = takes_writes;
}

void Store::SetEventListener(uint16_t classes, KeyEventListener listener) {
  const LockedStripes locked(*this, kAllStripes, IfPaused::kEnter);
  event_classes_ = classes;
  event_listener_ = std::move(listener);
}

void Store::SetEviction(const EvictionSettings& settings) {
  const LockedStripes locked(*this, kAllStripes, IfPaused::kEnter);
  eviction_ = settings;
  limit_.Set(settings.limit_bytes, settings.capacity_bytes, used_bytes());
}

size_t Store::Keys(bool with_deadline) const {
  size_t keys = 0;
  for (size_t stripe = 0; stripe < stripes_.size(); ++stripe) keys += KeysIn(stripe, with_deadline);
  return keys;
}

StoreStats Store::Stats() {
  StoreStats stats{.databases = std::vector<KeyCounts>(databases_)};
  for (Stripe& stripe : stripes_) {
    stats.expiry_delay += stripe.expiry_delay.Read();
    const MutexLock lock(stripe.mutex);
    if (paused()) {
      const MutexLock stats_lock(stats_mutex_);
      return last_stats_;
    }
    stats.counters += stripe.data.counters;
    for (uint32_t database = 0; database < databases_; ++database) {
      const DatabasePart* part = stripe.data.parts[database].get();
      if (part == nullptr) continue;
      const KeyCounts counts{part->table().size(), part->deadline_count(), part->deadline_sum_ms()};
      stats.databases[database] += counts;
      stats.total += counts;
      stats.page_bytes += part->page_bytes();
    }
  }
  const MutexLock lock(stats_mutex_);
  return last_stats_ = std::move(stats);
}

void Store::AddUsedBytes(size_t bytes) {
  const size_t before = used_bytes_.fetch_add(bytes, std::memory_order_relaxed);
  if (before + bytes > before) return;
  const size_t used = before + hit_density_.ghost_bytes();
  for (size_t peak = peak_bytes_.load(std::memory_order_relaxed); peak < used;) {
    if (peak_bytes_.compare_exchange_weak(peak, used, std::memory_order_relaxed)) return;
  }
}

bool Store::PinsExceedRoom() const {
  constexpr size_t kLeastKeptBytes = size_t{1} << 20;
  constexpr size_t kKeptShare = 16;
  const size_t limit = limit_.bytes();
  if (limit == SIZE_MAX) return false;
  const size_t room = limit - std::min(limit, used_bytes()) + limit / kKeptShare + kLeastKeptBytes;
  return pins_.bytes() > room && pins_.KeptBytes() > room;
}

void Store::ResetCounters() {
  peak_bytes_ = 0;
  reclaimer_.ResetCount();
  for (Stripe& stripe : stripes_) {
    const MutexLock lock(stripe.mutex);
    stripe.data.counters = {};
  }
}

}  // namespace lapse
