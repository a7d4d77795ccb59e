#pragma once

#include <cstddef>
#include <cstdint>

#include "common/random.h"
#include "storage/keyspace/locked_stripes.h"

namespace lapse {

// Keeps in a key's mark what the eviction policy remembers of its use. For one thread.
class UseMarker {
 public:
  void Mark(const LockedStripes& locked, Entry& entry, uint64_t hash, bool is_new, Random& random) {
    if (!locked.eviction().policy.marks_are_times()) {
      return Count(locked, entry, hash, is_new, random);
    }
    entry.set_mark(locked.store().use_clock().LruMark());
  }

 private:
  [[gnu::noinline]] void Count(const LockedStripes& locked, Entry& entry, uint64_t hash,
                               bool is_new, Random& random) {
    Store& store = locked.store();
    const EvictionSettings& settings = locked.eviction();
    if (settings.policy.order == EvictionPolicy::Order::kLfu) {
      const UseClock& clock = store.use_clock();
      return entry.set_mark(is_new ? clock.NewLfuMark()
                                   : clock.UsedLfuMark(entry.mark(), settings, random));
    }
    HitDensity& density = store.hit_density();
    if (settings.policy.volatile_only && !entry.has_deadline()) {
      return entry.set_mark(density.FreshMark());
    }
    HitDensity::Observed& observed = locked.DataFor(hash).observed;
    entry.set_mark(is_new ? density.OnInsert(observed, hash)
                          : density.OnHit(observed, entry.mark()));
    if (++uses_since_tick_ < density.uses_per_tick()) return;
    uses_since_tick_ = 0;
    density.Tick(store.Keys(settings.policy.volatile_only));
  }

  size_t uses_since_tick_ = 0;
};

}  // namespace lapse
