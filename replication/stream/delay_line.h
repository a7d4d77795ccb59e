#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "absl/time/time.h"

namespace lapse {

// Says how far a replica may apply its log, and how fresh that makes it. Times
// are on the replica's monotonic clock.
class DelayLine {
 public:
  void set_delay(absl::Duration delay) { delay_ = delay; }
  absl::Duration delay() const { return delay_; }

  // The records up to `sequence` have arrived, and behind them perhaps an echo,
  // which says that they are all that the primary had at `fresh_as_of`.
  void Add(absl::Duration now, uint64_t sequence, std::optional<absl::Duration> fresh_as_of);

  // Lets out what has waited for long enough, and returns the time until more has.
  absl::Duration Release(absl::Duration now);
  uint64_t released_sequence() const { return released_sequence_; }

  // Applies the echoes that were let out, up to `applied_sequence`.
  void OnApplied(uint64_t applied_sequence);
  // The replica holds all that the primary had at this time.
  std::optional<absl::Duration> fresh_as_of() const { return fresh_as_of_; }

  // Keeps the records, but drops what echoes said of them.
  void ForgetEchoes();
  void Clear();

 private:
  struct Arrival {
    absl::Duration at;
    uint64_t sequence;
    std::optional<absl::Duration> fresh_as_of;
  };
  struct Echo {
    uint64_t sequence;
    absl::Duration fresh_as_of;
  };

  void AddEcho(Echo echo);

  absl::Duration delay_;
  std::deque<Arrival> held_;
  uint64_t released_sequence_ = 0;
  std::deque<Echo> echoes_;
  std::optional<absl::Duration> fresh_as_of_;
};

}  // namespace lapse
