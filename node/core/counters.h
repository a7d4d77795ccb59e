#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/histogram.h"
#include "common/mutex.h"

namespace lapse {

inline constexpr size_t kMaxCommands = 512;

enum class Counter : uint8_t {
  kErrorReplies,  // Set::AddError() counts these.
  kInputBytes,
  kOutputBytes,
  kConnections,
  kRejectedConnections,
  kQueryBufferDisconnections,
  kReplyBufferDisconnections,
  kEvictedClients,
  kFullSyncs,
  kResumes,
  kRefusedResumes,
  kFullSyncsReceived,
  kResumesReceived,
  kStaleReadsRefused,
  kWrongPasswords,
  kCount,
};

// What is counted for each command.
enum class Tally : uint8_t {
  kCalls,
  kNanoseconds,
  kRejected,  // By the gate. These are not among the calls.
  kFailed,
  kCount,
};

// Counts events for INFO and /metrics. A busy thread has a set of its own, and so shares no
// cache line.
class Counters {
 public:
  // By the code with which they begin.
  using Errors = std::map<std::string, uint64_t, std::less<>>;

  // For the one thread that owns it.
  class alignas(64) Set {
   public:
    void Add(Counter counter, uint64_t amount = 1) { AddAlone(values_[IndexOf(counter)], amount); }
    // `command` is a Command::number.
    void Add(size_t command, Tally tally, uint64_t amount = 1) {
      AddAlone(values_[IndexOf(command, tally)], amount);
    }
    void AddError(std::string_view error);
    LiveHistogram& command_durations() { return command_durations_; }

   private:
    friend class Counters;
    static constexpr size_t kCounters = static_cast<size_t>(Counter::kCount);
    static constexpr size_t kTallies = static_cast<size_t>(Tally::kCount);
    static constexpr size_t kValues = kCounters + kMaxCommands * kTallies;

    static size_t IndexOf(Counter counter) { return static_cast<size_t>(counter); }
    static size_t IndexOf(size_t command, Tally tally) {
      return kCounters + command * kTallies + static_cast<size_t>(tally);
    }

    std::array<std::atomic<uint64_t>, kValues> values_{};
    LiveHistogram command_durations_;
    mutable Mutex errors_mutex_;
    Errors errors_ ABSL_GUARDED_BY(errors_mutex_);
  };

  // It lasts as long as this object.
  Set& NewSet();

  // For rare events, from any thread.
  void Add(Counter counter);

  uint64_t Total(Counter counter) const { return TotalAt(Set::IndexOf(counter)); }
  uint64_t Total(size_t command, Tally tally) const {
    return TotalAt(Set::IndexOf(command, tally));
  }
  // Of all commands.
  uint64_t Total(Tally tally) const;
  Errors errors() const;
  Histogram command_durations() const;

  // Resets all but the histogram.
  void Reset();

 private:
  uint64_t TotalAt(size_t index) const;
  uint64_t SinceReset(size_t index) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable Mutex mutex_;
  std::deque<Set> sets_ ABSL_GUARDED_BY(mutex_){1};
  std::vector<uint64_t> baseline_ ABSL_GUARDED_BY(mutex_) = std::vector<uint64_t>(Set::kValues);
};

}  // namespace lapse
