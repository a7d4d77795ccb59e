#include "client/lab/hit_ratio.h"

#include <algorithm>
#include <span>

#include "absl/time/clock.h"
#include "client/lab/evicting_node.h"
#include "client/lab/exact_lru.h"
#include "client/lab/os/stopwatch.h"
#include "common/check.h"

namespace lapse::lab {
namespace {

// At a set rate, a batch is a millisecond's requests: well within a tick of the LRU clock.
size_t BatchSizeFor(int64_t rate) {
  if (rate == 0) return EvictingNode::kBatchKeys;
  return std::clamp<size_t>(rate / 1000, 1, EvictingNode::kBatchKeys);
}

}  // namespace

absl::StatusOr<Score> MeasureMisses(const std::string& lapsed, const Trace& trace,
                                    const Replay& replay,
                                    absl::FunctionRef<void(size_t)> on_progress) {
  LAPSE_ASSIGN_OR_RETURN(
      const auto node,
      EvictingNode::Start(lapsed, replay.capacity_keys, {{"maxmemory-policy", replay.policy}}));
  const std::span requests(trace.requests);
  // Keys are numbered as they appear, so this is the first request that does not fit.
  const size_t full_at = std::ranges::find(requests, replay.capacity_keys) - requests.begin();

  Score score{.held_keys = replay.capacity_keys};
  size_t held_sum = 0;
  size_t held_samples = 0;
  const Stopwatch watch;
  for (size_t done = 0; done < requests.size();) {
    if (done == full_at) LAPSE_RETURN_IF_ERROR(node.LimitToPresentSize());
    const size_t end = done < full_at ? full_at : requests.size();
    const auto batch = requests.subspan(done, std::min(BatchSizeFor(replay.rate), end - done));
    LAPSE_ASSIGN_OR_RETURN(const int64_t misses, node.Request(batch));
    score.misses += misses;
    done += batch.size();
    if (done > full_at) {
      LAPSE_ASSIGN_OR_RETURN(const int64_t held, node.CountKeys());
      held_sum += held;
      ++held_samples;
    }
    on_progress(batch.size());
    if (replay.rate > 0) absl::SleepFor((absl::Seconds(done) / replay.rate) - watch.Elapsed());
  }
  if (held_samples > 0) {
    score.held_keys = std::max<size_t>(1, (held_sum + (held_samples / 2)) / held_samples);
  }
  score.lru_misses = CountLruMisses(trace, score.held_keys);
  return score;
}

}  // namespace lapse::lab
