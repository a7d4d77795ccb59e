#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "storage/keyspace/store.h"

namespace lapse {

// Every `step`th name is a key.
struct KeyList {
  std::span<const std::string_view> names;
  size_t step = 1;
};

// A bit for each stripe.
struct StripeSet {
  uint64_t bits = 0;

  static StripeSet Of(size_t stripe) { return {uint64_t{1} << stripe}; }
};
inline constexpr StripeSet kAllStripes{UINT64_MAX};

// What to do on finding that a transaction is paused, and so may have made half of its changes.
enum class IfPaused : uint8_t {
  kWait,   // Until it ends. A thread that serves clients must not, since the transaction may be its
           // own.
  kEnter,  // For those who show no key to anyone, and change none.
};

// Holds some stripes' locks while it lives, and gives access to what they guard. A call that names
// a stripe, a hash or a key requires that its stripe is held. To change keys, use a Transaction.
class LockedStripes {
 public:
  LockedStripes(Store& store, StripeSet stripes, IfPaused if_paused = IfPaused::kWait)
      : store_(store) {
    LockKeys({}, stripes, if_paused);
  }
  LockedStripes(const LockedStripes&) = delete;
  LockedStripes& operator=(const LockedStripes&) = delete;
  [[gnu::always_inline]] ~LockedStripes() { Unlock(); }

  Store& store() const { return store_; }
  const EvictionSettings& eviction() const { return store_.eviction_; }
  uint64_t resets() const { return store_.resets_; }
  uint64_t Hash(std::string_view key) const {
    const bool same = key.data() == last_key_.data() && key.size() == last_key_.size();
    return same && !key.empty() ? last_hash_ : (*hasher_)(key);
  }

  StripeData& data(size_t stripe) const { return store_.stripe(stripe).held_data(); }
  StripeData& DataFor(uint64_t hash) const { return data(store_.StripeOf(hash)); }
  // It may be null if the stripe has no key in that database. Due keys are included.
  const DatabasePart* part(size_t stripe, uint32_t database) const {
    return data(stripe).parts[database].get();
  }
  const DatabasePart* PartFor(uint64_t hash, uint32_t database) const {
    return part(store_.StripeOf(hash), database);
  }

  // Overlaps the waits for memory of looking these up.
  void Prefetch(uint32_t database, KeyList keys) const;
  // Whether an edit of the key, in some database, should wait.
  bool IsPinned(std::string_view key) const;

 protected:
  // It holds nothing until LockKeys() or TryLock().
  explicit LockedStripes(Store& store) : store_(store) {}

  void LockKeys(KeyList keys, StripeSet others, IfPaused if_paused);
  void Pause(absl::FunctionRef<void()> meanwhile);
  // False, with nothing held, if it would have to wait or to hash the key again, or is paused.
  bool TryLock(const HashedKey& key) {
    hasher_ = key.hasher;
    last_key_ = key.name;
    last_hash_ = key.hash;
    if (store_.StripeFor(key.hash).mutex.try_lock()) [[likely]] {
      stripes_ = StripeSet::Of(store_.StripeOf(key.hash)).bits;
      if (hasher_ == &store_.hasher() && !store_.paused()) [[likely]] {
        return true;
      }
      Unlock();
    }
    return false;
  }
  bool Holds(size_t stripe) const { return (stripes_ >> stripe & 1) != 0; }
  bool HoldsAll() const {
    return static_cast<size_t>(std::popcount(stripes_)) == store_.stripe_count();
  }

  Store& store_;
  const KeyHasher* hasher_ = nullptr;

 private:
  // Always in rising order, which rules out deadlock.
  void Lock() {
    for (uint64_t rest = stripes_; rest != 0; rest &= rest - 1) {
      store_.stripe(std::countr_zero(rest)).mutex.lock();
    }
  }
  void Unlock() {
    for (uint64_t rest = stripes_; rest != 0; rest &= rest - 1) {
      store_.stripe(std::countr_zero(rest)).mutex.unlock();
    }
  }

  uint64_t stripes_ = 0;
  // Most commands have one key, and this saves hashing it twice.
  std::string_view last_key_;
  uint64_t last_hash_ = 0;
};

}  // namespace lapse
