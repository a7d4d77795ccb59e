// Measures how quickly a primary removes due keys that nobody touches.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace lapse::lab {

struct ExpiryLoad {
  // Keys that share one deadline.
  int64_t due_keys = 50'000;
  // Keys whose deadline is far off. They are what makes sampling miss.
  int64_t live_keys = 100'000;
  // How long to watch after the deadline.
  absl::Duration duration = absl::Seconds(2);
};

// How many due keys a node held over time, counted from their deadline.
class ExpiryCurve {
 public:
  // Requires: `time` is no earlier than the last one.
  void Add(absl::Duration time, int64_t held) { samples_.push_back({time, held}); }

  // The last count taken by `time`, or else the first. Requires: there is one.
  int64_t HeldAt(absl::Duration time) const;

  // When none was left. Unset if some always were.
  std::optional<absl::Duration> ClearedAt() const;

 private:
  struct Sample {
    absl::Duration time;
    int64_t held = 0;
  };

  std::vector<Sample> samples_;
};

// Runs `load` on a throwaway node whose `active-expire-mode` is `mode`. CANCELLED after an
// interrupt.
absl::StatusOr<ExpiryCurve> MeasureExpiry(const std::string& lapsed, const std::string& mode,
                                          const ExpiryLoad& load);

}  // namespace lapse::lab
