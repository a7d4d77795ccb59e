#pragma once

#include <cstdint>
#include <vector>

#include "common/mutex.h"
#include "common/random.h"
#include "lapse/v1/log.pb.h"

namespace lapse {

// The ids under which a node has confirmed records that it still has. It takes a new one at each
// start, so that an older copy of its files cannot pass for the listed one. Thread-safe.
class CopyIds {
 public:
  // Begins this run's copy, which continues the `earlier` ones.
  void Begin(uint64_t seed, const v1::CopyRecord& earlier);
  // Begins a copy that continues none. It does nothing before Begin().
  void Forget();

  // 0 before Begin().
  uint64_t current() const;
  // Oldest first.
  std::vector<uint64_t> all() const;

 private:
  mutable Mutex mutex_;
  Random random_ ABSL_GUARDED_BY(mutex_){0};
  std::vector<uint64_t> ids_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lapse
