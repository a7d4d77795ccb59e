#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "absl/time/time.h"
#include "common/clock.h"
#include "storage/keyspace/transaction.h"

namespace lapse {

enum class ExpireMode : uint8_t {
  kExact,    // Goes straight to the keys that are due.
  kSampled,  // As Redis: samples `hz` times a second, and repeats while many are due.
  kOff,      // Leaves keys until they are looked up.
};

// Active expiry for some of a store's stripes, though the owner of stripe 0 does all
// the sampling. It works in slices, so that the thread that drives it can serve
// clients in between. It does nothing unless the store's policy is DuePolicy::kExpire.
//
// Not thread-safe.
class Expirer {
 public:
  struct Settings {
    ExpireMode mode = ExpireMode::kExact;
    int hz = 10;
  };

  // `waits` is asked before each batch of keys, and ends the slice by returning true.
  Expirer(
      Accessor& accessor, const Clock& clock, std::vector<size_t> stripes,
      std::function<bool()> waits = [] { return false; });

  // Works for about `budget`, and returns how long the next call can wait. A
  // deadline set meanwhile may come sooner: see Store::set_deadline_listener().
  absl::Duration RunSlice(Settings settings, absl::Duration budget);

 private:
  struct Swept {
    size_t visited = 0;
    size_t expired = 0;
  };

  absl::Duration RunExact(absl::Duration stop_at);
  void ExpireDueBatch(size_t stripe);
  absl::Duration RunSampled(int hz, absl::Duration stop_at);
  // True if so many were due that another round is worth it.
  bool SampleRound(uint32_t database);
  // One Table::Sweep() of a held part. Each due key that it meets expires as a group of its own.
  Swept Sweep(Transaction& transaction, size_t stripe, uint32_t database, int64_t before_ms,
              size_t limit);

  Accessor& accessor_;
  Store& store_;
  const Clock& clock_;
  const std::vector<size_t> stripes_;
  const std::function<bool()> waits_;
  std::vector<Table::SweepCursor> cursors_;  // For each stripe and database.
  size_t turn_ = 0;                          // Counts up, and picks the next of `stripes_`.

  // The sampled cycle.
  absl::Duration cycle_began_ = -absl::InfiniteDuration();
  absl::Duration cycle_time_left_;
  uint32_t databases_left_ = 0;
  uint32_t database_ = 0;
};

}  // namespace lapse
