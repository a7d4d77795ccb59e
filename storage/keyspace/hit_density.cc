#include "storage/keyspace/hit_density.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace lapse {
namespace {

constexpr size_t kTicksPerTurnover = 32;
// Uses closer together than this many ticks are one burst.
constexpr uint32_t kBurstTicks = 3;

constexpr size_t kRebuildsPerTurnover = 8;
constexpr size_t kLeastEvictionsPerRebuild = 64;
constexpr uint32_t kMostTicksPerRebuild = 1024;
// The weight that the past keeps at each rebuild.
constexpr double kDecay = 0.97;

// Smaller keys all count as this, so that a few bytes more or less decide nothing.
constexpr size_t kLeastBytes = 128;

constexpr int kMarkBits = 24;
constexpr uint32_t kMarkMask = (1 << kMarkBits) - 1;

// The top of the hash is the same throughout a stripe, so these two use the rest.
uint32_t FingerprintOf(uint64_t hash) { return std::max<uint32_t>(hash & 0xff, 1); }
uint32_t& GhostOf(std::vector<uint32_t>& ghosts, uint64_t hash) {
  return ghosts[(hash >> 8 & UINT32_MAX) * ghosts.size() >> 32];
}

}  // namespace

size_t HitDensity::BinOf(uint32_t mark) const {
  return (mark >> kTickBits) * kAges + std::bit_width(AgeOf(mark));
}

uint32_t HitDensity::OnInsert(Observed& stripe, uint64_t hash) const {
  std::vector<uint32_t>& ghosts = stripe.ghosts;
  if (ghosts.empty()) return FreshMark();
  uint32_t& ghost = GhostOf(ghosts, hash);
  if (ghost >> kMarkBits != FingerprintOf(hash)) return FreshMark();
  return OnHit(stripe, std::exchange(ghost, 0) & kMarkMask);
}

uint32_t HitDensity::OnHit(Observed& stripe, uint32_t mark) const {
  ++stripe.tallies[BinOf(mark)].hits;
  const uint32_t raised = (mark >> kTickBits) + (AgeOf(mark) >= kBurstTicks ? 1 : 0);
  return std::min(raised, kClasses - 1) << kTickBits | FreshMark();
}

void HitDensity::Tick(size_t keys) {
  tick_.fetch_add(1, std::memory_order_relaxed);
  uses_per_tick_.store(std::max<size_t>(keys / kTicksPerTurnover, 1), std::memory_order_relaxed);
}

void HitDensity::OnSample(Observed& stripe, uint32_t mark, double weight) const {
  stripe.tallies[BinOf(mark)].seen += weight;
}

void HitDensity::SampleGhost(Observed& stripe, Random& random) const {
  const std::vector<uint32_t>& ghosts = stripe.ghosts;
  const uint32_t ghost = ghosts.empty() ? 0 : ghosts[random.Below(ghosts.size())];
  if (ghost == 0) return;
  OnSample(stripe, ghost & kMarkMask, static_cast<double>(ghosts.size() * stripes_));
}

void HitDensity::OnEvict(Observed& stripe, uint64_t hash, uint32_t mark, size_t keys) {
  evictions_.fetch_add(1, std::memory_order_relaxed);
  DropUnfitGhosts(stripe, keys);
  std::vector<uint32_t>& ghosts = stripe.ghosts;
  if (ghosts.empty()) {
    ghosts.resize(std::max<size_t>(GhostsFor(keys), 1));
    ghost_bytes_ += ghosts.size() * sizeof(uint32_t);
  }
  GhostOf(ghosts, hash) = FingerprintOf(hash) << kMarkBits | mark;
}

void HitDensity::DropUnfitGhosts(Observed& stripe, size_t keys) {
  std::vector<uint32_t>& ghosts = stripe.ghosts;
  const size_t wanted = GhostsFor(keys);
  const size_t slack = ghosts.size() / 4 + 1;
  const bool fit = keys > 0 && wanted + slack >= ghosts.size() && wanted <= ghosts.size() + slack;
  if (fit || ghosts.empty()) return;
  ghost_bytes_ -= ghosts.size() * sizeof(uint32_t);
  ghosts = std::vector<uint32_t>();
}

uint64_t HitDensity::Worth(uint32_t mark, size_t bytes) const {
  const float density = ranks_[BinOf(mark)].load(std::memory_order_relaxed) /
                        static_cast<float>(std::max(bytes, kLeastBytes));
  // Floats that are not negative order as their bits do.
  return uint64_t{std::bit_cast<uint32_t>(density)} << 32 | (kTickMask - AgeOf(mark));
}

bool HitDensity::BeginRebuild(size_t keys) {
  const size_t period = std::max(kLeastEvictionsPerRebuild, keys / kRebuildsPerTurnover);
  const bool due = evictions_ >= period || tick_ - rebuilt_at_tick_ >= kMostTicksPerRebuild;
  if (!due || rebuilding_.exchange(true)) return false;
  evictions_ = 0;
  rebuilt_at_tick_ = tick_.load();
  return true;
}

void HitDensity::Collect(Observed& stripe) {
  for (size_t bin = 0; bin < kBins; ++bin) {
    const Tally tally = std::exchange(stripe.tallies[bin], {});
    totals_[bin].hits += tally.hits;
    totals_[bin].seen += tally.seen;
  }
}

// A bin's rank is the best rate of hits that its keys can earn by being kept to some later age.
void HitDensity::FinishRebuild(size_t keys) {
  for (size_t bin = 0; bin < kBins; ++bin) {
    Tally sum{.hits = 1, .seen = static_cast<double>(keys + 1)};
    double best = 0;
    for (size_t later = bin; later < (bin / kAges + 1) * kAges; ++later) {
      sum.hits += totals_[later].hits;
      sum.seen += totals_[later].seen;
      best = std::max(best, sum.hits / sum.seen);
    }
    ranks_[bin].store(static_cast<float>(best), std::memory_order_relaxed);
  }
  for (Tally& total : totals_) total = {total.hits * kDecay, total.seen * kDecay};
  rebuilding_ = false;
}

}  // namespace lapse
