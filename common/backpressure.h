#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>

#include "absl/time/time.h"
#include "common/clock.h"
#include "common/mutex.h"

namespace lapse {

// Tells background work to wait for readers that are behind with what it has produced. A reader
// earns that time by reading, so one that stops or trickles soon counts for nothing.
// Thread-safe. No other lock is taken under its own.
class Backpressure {
 public:
  // The most time that a reader can have earned, and what it begins with. A socket shows a slow
  // reader's progress only in steps of a megabyte or so.
  static constexpr absl::Duration kMaxCredit = absl::Seconds(3);
  // A reader earns a second for this much.
  static constexpr size_t kBytesPerSecond = size_t{1} << 20;

  // One call at a time.
  class Reader {
   public:
    explicit Reader(Backpressure& all) : all_(all) {}
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader() { Update(false); }

    // Says whether it is behind, and how much it has read since the last call.
    void Update(bool behind, size_t read_bytes = 0) {
      const bool unchanged = behind == until_.has_value();
      if (!unchanged || (read_bytes > 0 && (behind || credit_ < kMaxCredit))) {
        Recount(behind, read_bytes);
      }
    }

   private:
    void Recount(bool behind, size_t read_bytes);

    Backpressure& all_;
    absl::Duration credit_ = kMaxCredit;
    std::optional<absl::Duration> until_;  // While it is behind: when its credit runs out.
  };

  explicit Backpressure(const Clock& clock) : clock_(clock) {}

  // Whether to wait. While no reader is behind, it costs one load.
  bool Holds() const {
    const int64_t until_ns = until_ns_.load(std::memory_order_relaxed);
    return until_ns != kNobody && absl::ToInt64Nanoseconds(clock_.Monotonic()) < until_ns;
  }

 private:
  static constexpr int64_t kNobody = INT64_MIN;

  const Clock& clock_;
  std::atomic<int64_t> until_ns_ = kNobody;  // The last of `untils_`.
  Mutex mutex_;
  std::multiset<absl::Duration> untils_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lapse
