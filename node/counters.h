#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>

namespace lapse {

enum class Counter : uint8_t {
  kCommands,
  kErrorReplies,
  kInputBytes,
  kOutputBytes,
  kConnections,
  kRejectedConnections,
  kQueryBufferDisconnections,
  kReplyBufferDisconnections,
  kFullSyncs,
  kResumes,
  kRefusedResumes,
  kStaleReadsRefused,
  kWrongPasswords,
  kCount,
};

// Counts events for INFO. A busy thread has a set of its own, and so shares no cache line.
class Counters {
 public:
  class alignas(64) Set {
   public:
    // For the one thread that owns the set.
    void Add(Counter counter, uint64_t amount = 1) {
      std::atomic<uint64_t>& value = values_[static_cast<size_t>(counter)];
      value.store(value.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
    }

   private:
    friend class Counters;
    std::array<std::atomic<uint64_t>, static_cast<size_t>(Counter::kCount)> values_{};
  };

  // It lasts as long as this object.
  Set& NewSet() {
    const std::lock_guard lock(mutex_);
    return sets_.emplace_back();
  }

  // For rare events, from any thread.
  void Add(Counter counter) {
    const std::lock_guard lock(mutex_);
    sets_.front().Add(counter);
  }

  uint64_t Total(Counter counter) const {
    const std::lock_guard lock(mutex_);
    return Sum(static_cast<size_t>(counter)) - baseline_[static_cast<size_t>(counter)];
  }

  void Reset() {
    const std::lock_guard lock(mutex_);
    for (size_t i = 0; i < baseline_.size(); ++i) baseline_[i] = Sum(i);
  }

 private:
  uint64_t Sum(size_t index) const {
    uint64_t sum = 0;
    for (const Set& set : sets_) sum += set.values_[index].load(std::memory_order_relaxed);
    return sum;
  }

  mutable std::mutex mutex_;
  std::deque<Set> sets_{1};
  std::array<uint64_t, static_cast<size_t>(Counter::kCount)> baseline_{};
};

}  // namespace lapse
