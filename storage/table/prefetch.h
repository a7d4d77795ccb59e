#pragma once

namespace lapse {

// Starts loading the cache line at `address`, which need not be valid.
inline void PrefetchLine(const void* address) {
  __builtin_prefetch(address);
  // g++ takes a function that only prefetches for one with no effect, and drops its calls.
  asm volatile("");
}

// The same, and takes the line from any other core that has it.
inline void PrefetchLineToWrite(const void* address) {
#if defined(__x86_64__)
  // g++ emits it only when told which CPU will run it.
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

}  // namespace lapse
