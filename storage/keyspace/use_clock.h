#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "absl/time/time.h"
#include "common/random.h"
#include "storage/keyspace/eviction_settings.h"

namespace lapse {

// The time of a key's last use, in the 24 bits of its mark. Thread-safe.
//
// An LRU mark counts milliseconds, which wrap after 139 minutes. So every mark
// must pass through Aged() once in each kAgingPeriod, which moves those of idle
// keys to a scale of 8 seconds. An LFU mark is Redis's: minutes above a counter.
class UseClock {
 public:
  static constexpr absl::Duration kAgingPeriod = absl::Minutes(30);

  // Reading a real clock at each use would cost more than the lookup.
  void Advance(absl::Duration monotonic) {
    const uint64_t now_ms = absl::ToInt64Milliseconds(monotonic);
    for (uint64_t known = this->now_ms(); known < now_ms;) {
      if (now_ms_.compare_exchange_weak(known, now_ms, std::memory_order_relaxed)) return;
    }
  }
  uint64_t now_ms() const { return now_ms_.load(std::memory_order_relaxed); }

  uint32_t LruMark() const { return now_ms() & kTimeMask; }
  uint64_t IdleMs(uint32_t mark) const { return IdleMs(mark, now_ms()); }
  // Rises with the time of the use, and does not change as time passes.
  uint64_t UsedAt(uint32_t mark) const {
    const uint64_t now = now_ms();
    return kCoarseSpanMs + now - IdleMs(mark, now);
  }
  uint32_t Aged(uint32_t mark) const {
    const uint64_t now = now_ms();
    const uint64_t idle_ms = std::min(IdleMs(mark, now), kCoarseSpanMs / 2);
    if (absl::Milliseconds(idle_ms) < kAgingPeriod) return mark;
    return kCoarse | ((now - idle_ms) >> kCoarseShift & kTimeMask);
  }

  uint32_t NewLfuMark() const { return Minutes() << 8 | kNewFrequency; }
  uint32_t IdleMinutes(uint32_t mark) const { return (Minutes() - (mark >> 8)) & UINT16_MAX; }
  uint32_t Frequency(uint32_t mark, uint32_t decay_minutes) const {
    const uint32_t lost = decay_minutes == 0 ? 0 : IdleMinutes(mark) / decay_minutes;
    return (mark & UINT8_MAX) - std::min(mark & UINT8_MAX, lost);
  }
  uint32_t UsedLfuMark(uint32_t mark, const EvictionSettings& settings, Random& random) const {
    uint32_t frequency = Frequency(mark, settings.lfu_decay_minutes);
    const uint64_t odds =
        (frequency - std::min(frequency, kNewFrequency)) * settings.lfu_log_factor + 1;
    if (frequency < UINT8_MAX && random.Below(odds) == 0) ++frequency;
    return Minutes() << 8 | frequency;
  }

 private:
  static constexpr uint32_t kCoarse = 1 << 23;
  static constexpr uint32_t kTimeMask = kCoarse - 1;
  static constexpr int kCoarseShift = 13;
  static constexpr uint64_t kCoarseSpanMs = uint64_t{kCoarse} << kCoarseShift;
  // Above 0, so that a new key outlasts those that have decayed.
  static constexpr uint32_t kNewFrequency = 5;

  static uint64_t IdleMs(uint32_t mark, uint64_t now) {
    if ((mark & kCoarse) == 0) return (now - mark) & kTimeMask;
    return (now - (uint64_t{mark} << kCoarseShift)) % kCoarseSpanMs;
  }
  uint32_t Minutes() const { return now_ms() / 60'000 & UINT16_MAX; }

  std::atomic<uint64_t> now_ms_ = 0;
};

}  // namespace lapse
