#include "client/lab/expiry.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/lab/local_node.h"
#include "client/lab/os/interrupt.h"
#include "client/lab/os/stopwatch.h"
#include "common/check.h"

namespace lapse::lab {
namespace {

constexpr int kAttempts = 8;
constexpr int64_t kBatchSize = 1000;
constexpr absl::Duration kPollInterval = absl::Milliseconds(2);
constexpr absl::Duration kFarOff = absl::Hours(24);

absl::Status WriteKeys(const LocalNode& node, const char* prefix, int64_t count,
                       absl::Time deadline) {
  for (int64_t next = 0; next < count;) {
    LAPSE_RETURN_IF_ERROR(CheckInterrupted());
    sdk::Batch batch;
    for (const int64_t end = std::min(count, next + kBatchSize); next < end; ++next) {
      batch.Set(absl::StrCat(prefix, next), "value", {.expiry = deadline});
    }
    LAPSE_ASSIGN_OR_RETURN(const auto results, node.client().Run(std::move(batch)));
    LAPSE_RETURN_IF_ERROR(results.FirstError());
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> CountDueKeys(const LocalNode& node, const ExpiryLoad& load) {
  LAPSE_ASSIGN_OR_RETURN(const sdk::NodeStatus status, node.admin().Status());
  return static_cast<int64_t>(status.keys) - load.live_keys;
}

// Writes the keys that fall due, begins `curve` with their count, and returns their deadline as a
// reading of `watch`.
absl::StatusOr<absl::Duration> WriteDueKeys(const LocalNode& node, const ExpiryLoad& load,
                                            const Stopwatch& watch, ExpiryCurve& curve) {
  // The deadline is chosen before the first key is written, yet must come after the last. If it
  // did not, they are all written again with more time.
  absl::Duration margin = absl::Milliseconds(100) + (absl::Microseconds(3) * load.due_keys);
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const absl::Time deadline = absl::FromUnixMillis(absl::ToUnixMillis(absl::Now() + margin));
    const absl::Duration reading = watch.ReadingAt(deadline);
    LAPSE_RETURN_IF_ERROR(WriteKeys(node, "due:", load.due_keys, deadline));
    LAPSE_ASSIGN_OR_RETURN(const int64_t held, CountDueKeys(node, load));
    const absl::Duration late = watch.Elapsed() - reading;
    if (late < absl::ZeroDuration()) {
      curve.Add(late, held);
      return reading;
    }
    margin = 2 * (margin + late);
  }
  return absl::AbortedError("the machine is too busy to write the keys before their deadline");
}

}  // namespace

int64_t ExpiryCurve::HeldAt(absl::Duration time) const {
  LAPSE_CHECK(!samples_.empty());
  const auto later = std::ranges::upper_bound(samples_, time, {}, &Sample::time);
  return later == samples_.begin() ? later->held : std::prev(later)->held;
}

std::optional<absl::Duration> ExpiryCurve::ClearedAt() const {
  const auto first = std::ranges::find(samples_, 0, &Sample::held);
  return first == samples_.end() ? std::nullopt : std::optional(first->time);
}

absl::StatusOr<ExpiryCurve> MeasureExpiry(const std::string& lapsed, const std::string& mode,
                                          const ExpiryLoad& load) {
  LAPSE_ASSIGN_OR_RETURN(const auto node, LocalNode::Start(lapsed, {"--appendonly", "no",
                                                                    "--active-expire-mode", mode}));
  LAPSE_RETURN_IF_ERROR(WriteKeys(*node, "live:", load.live_keys, absl::Now() + kFarOff));

  const Stopwatch watch;
  ExpiryCurve curve;
  LAPSE_ASSIGN_OR_RETURN(const absl::Duration deadline, WriteDueKeys(*node, load, watch, curve));
  while (true) {
    LAPSE_RETURN_IF_ERROR(CheckInterrupted());
    LAPSE_ASSIGN_OR_RETURN(const int64_t held, CountDueKeys(*node, load));
    const absl::Duration time = watch.Elapsed() - deadline;
    if (time > load.duration) return curve;
    curve.Add(time, held);
    if (held == 0) return curve;
    absl::SleepFor(kPollInterval);
  }
}

}  // namespace lapse::lab
