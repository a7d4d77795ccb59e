#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "common/random.h"

namespace lapse {

// The model behind the adaptive policies. It learns how often keys of each
// class and age are hit, after LHD (Beckmann, Chen and Cidon, NSDI 2018).
//
// A mark is a class, which rises with repeated use, and the tick of the last
// use. Ticks count uses, not time. Evicted keys leave ghosts, so that the model
// also sees the hits that it missed.
//
// Thread-safe.
class HitDensity {
 public:
  static constexpr int kTickBits = 22;
  static constexpr uint32_t kTickMask = (1 << kTickBits) - 1;
  static constexpr uint32_t kClasses = 4;
  // A bin is a class and the bit width of an age.
  static constexpr size_t kAges = kTickBits + 1;
  static constexpr size_t kBins = kClasses * kAges;

  struct Tally {
    double hits = 0;
    double seen = 0;  // How many keys sat in the bin, summed over evictions.
  };
  // In one stripe, whose lock guards it.
  struct Observed {
    std::array<Tally, kBins> tallies{};
    // Each is 0, or a fingerprint of the key above its last mark.
    std::vector<uint32_t> ghosts;
  };

  explicit HitDensity(size_t stripes) : stripes_(stripes) {}

  // Each returns the key's new mark.
  uint32_t OnInsert(Observed& stripe, uint64_t hash) const;
  uint32_t OnHit(Observed& stripe, uint32_t mark) const;
  // The mark of a key that is new, or that cannot be evicted and so teaches nothing.
  uint32_t FreshMark() const { return tick_.load(std::memory_order_relaxed) & kTickMask; }

  // Call it after uses_per_tick() hits and inserts. `keys` is how many could be evicted.
  void Tick(size_t keys);
  size_t uses_per_tick() const { return uses_per_tick_.load(std::memory_order_relaxed); }

  // A sampled key stands for `weight` keys.
  void OnSample(Observed& stripe, uint32_t mark, double weight) const;
  void SampleGhost(Observed& stripe, Random& random) const;
  void OnEvict(Observed& stripe, uint64_t hash, uint32_t mark, size_t keys);

  // Forgets ghosts that were made for a very different number of keys.
  void DropUnfitGhosts(Observed& stripe, size_t keys);
  size_t ghost_bytes() const { return ghost_bytes_.load(std::memory_order_relaxed); }

  // Lower means evict sooner: by expected hits for each byte, and then by age.
  uint64_t Worth(uint32_t mark, size_t bytes) const;

  // True for one caller when the ranks are due for a rebuild. It must then
  // Collect() from each stripe, and call FinishRebuild().
  bool BeginRebuild(size_t keys);
  void Collect(Observed& stripe);
  void FinishRebuild(size_t keys);

 private:
  uint32_t AgeOf(uint32_t mark) const { return (FreshMark() - mark) & kTickMask; }
  size_t BinOf(uint32_t mark) const;
  size_t GhostsFor(size_t keys) const { return (keys + stripes_ - 1) / stripes_; }

  const size_t stripes_;
  std::atomic<uint32_t> tick_ = 0;
  std::atomic<size_t> uses_per_tick_ = 1;
  std::atomic<size_t> ghost_bytes_ = 0;
  std::array<std::atomic<float>, kBins> ranks_{};

  alignas(64) std::atomic<size_t> evictions_ = 0;  // Since the last rebuild.
  std::atomic<uint32_t> rebuilt_at_tick_ = 0;
  std::atomic<bool> rebuilding_ = false;  // Guards `totals_`.
  std::array<Tally, kBins> totals_{};
};

}  // namespace lapse
