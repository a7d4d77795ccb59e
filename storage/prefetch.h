#pragma once

namespace lapse {

// Starts loading the cache line at `address`, which need not be valid.
inline void PrefetchLine(const void* address) {
  __builtin_prefetch(address);
  // g++ takes a function that only prefetches for one with no effect, and drops its calls.
  asm volatile("");
}

}  // namespace lapse
