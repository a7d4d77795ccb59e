#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <numeric>

namespace lapse {

// How durations are distributed.
struct Histogram {
  // A bucket holds what is above the bound before it, up to its own. One more holds the rest.
  static constexpr std::array kBoundsSeconds{
      1e-6,  2.5e-6, 5e-6,  1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4,  // Microseconds.
      0.001, 0.0025, 0.005, 0.01, 0.025,  0.05, 0.1,  0.25,   0.5,   // Milliseconds.
      1.0,   2.5,    5.0,   10.0, 25.0,   50.0, 100., 250.,   500.};
  static constexpr size_t kBuckets = kBoundsSeconds.size() + 1;

  std::array<uint64_t, kBuckets> counts{};
  double sum_seconds = 0;

  uint64_t count() const { return std::accumulate(counts.begin(), counts.end(), uint64_t{0}); }

  Histogram& operator+=(const Histogram& other) {
    for (size_t i = 0; i < kBuckets; ++i) counts[i] += other.counts[i];
    sum_seconds += other.sum_seconds;
    return *this;
  }
};

// Adds to a number that has one writer at a time, and so needs no locked instruction.
template <typename Number>
void AddAlone(std::atomic<Number>& number, typename std::atomic<Number>::value_type amount) {
  number.store(number.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
}

// One thread at a time may add to it, and any may read it.
class LiveHistogram {
 public:
  void Add(double seconds, uint64_t times = 1) {
    const auto& bounds = Histogram::kBoundsSeconds;
    const auto* bound = std::ranges::find_if(bounds, [=](double each) { return seconds <= each; });
    AddAlone(counts_[bound - bounds.begin()], times);
    AddAlone(sum_seconds_, seconds * static_cast<double>(times));
  }
  void AddMilliseconds(int64_t milliseconds) { Add(static_cast<double>(milliseconds) / 1000); }

  Histogram Read() const {
    Histogram histogram{.sum_seconds = sum_seconds_};
    std::ranges::copy(counts_, histogram.counts.begin());
    return histogram;
  }

 private:
  std::array<std::atomic<uint64_t>, Histogram::kBuckets> counts_{};
  std::atomic<double> sum_seconds_ = 0;
};

}  // namespace lapse
