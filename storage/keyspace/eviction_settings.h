#pragma once

#include <cstdint>

namespace lapse {

// Which keys may be evicted, and which of them go first.
struct EvictionPolicy {
  enum class Order : uint8_t { kNone, kLru, kRandom, kTtl, kLfu, kAdaptive };

  Order order = Order::kNone;
  bool volatile_only = false;

  // Whether a key's mark is the time of its last use.
  bool marks_are_times() const { return order < Order::kLfu; }
  bool operator==(const EvictionPolicy&) const = default;
};

// Redis's options of the same meaning, with its defaults.
struct EvictionSettings {
  static constexpr int64_t kMaxSamples = 64;
  static constexpr int64_t kMaxPool = 256;

  int64_t limit_bytes = 0;             // 0 is no limit.
  int64_t capacity_bytes = INT64_MAX;  // See MemoryLimit.
  EvictionPolicy policy;
  int64_t samples = 5;
  int64_t pool = 16;
  int64_t lfu_log_factor = 10;
  int64_t lfu_decay_minutes = 1;

  bool operator==(const EvictionSettings&) const = default;
};

}  // namespace lapse
