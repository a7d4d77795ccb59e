#include "node/exec/command_timer.h"

#include <algorithm>
#include <span>

#include "node/core/core.h"
#include "node/exec/slow_entry.h"

namespace lapse {
namespace {

// Reading the clock is under 1% of this much work.
constexpr int64_t kWorkPerOwnLapNs = 4000;
constexpr int64_t kMaxOwnLaps = 1024;

int64_t TickNs() {
  timespec tick{};
  clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
  return absl::ToInt64Nanoseconds(absl::DurationFromTimespec(tick));
}

}  // namespace

CommandTimer::CommandTimer(Core& core, Counters::Set& counters)
    : core_(&core), counters_(&counters), tick_ns_(TickNs()) {}

int64_t CommandTimer::NowNs() const { return absl::ToInt64Nanoseconds(core_->clock().Monotonic()); }

void CommandTimer::BeginBatch(absl::Duration now, size_t commands) {
  const int64_t now_ns = absl::ToInt64Nanoseconds(now);
  if (lap_size_ > 0) EndLap(now_ns);
  const LiveOptions& options = core_->live_options();
  const int64_t slow_us = options.slow_us.load(std::memory_order_relaxed);
  tracking_ = options.track_latency.load(std::memory_order_relaxed);
  timing_ = tracking_ || slow_us >= 0;
  slow_ns_ = slow_us < 0 || slow_us > INT64_MAX / 1000 ? INT64_MAX : slow_us * 1000;
  commands_left_ = commands;
  if (timing_) BeginLap(now_ns);
}

void CommandTimer::EndBatch() {
  commands_left_ = 0;
  if (lap_size_ > 0) EndLap(NowNs());
}

void CommandTimer::OnNotRun() {
  if (commands_left_ > 0) --commands_left_;
  // It may have waited for a lock, which must not count against the next command.
  if (timing_ && (lap_size_ > 0 || commands_left_ > 0)) EndLap(NowNs());
}

void CommandTimer::BeginLap(int64_t now_ns) {
  lap_size_ = 0;
  lap_limit_ = own_laps_ > 0 || slow_ns_ < tick_ns_ ? 1 : kMaxLapCommands;
  lap_began_ns_ = now_ns;
  if (lap_limit_ > 1 && commands_left_ > 1) lap_began_coarse_ = CoarseTime();
}

void CommandTimer::EndLap(int64_t now_ns) {
  if (lap_size_ > 0) {
    const int64_t lap_ns = now_ns - lap_began_ns_;
    const int64_t each_ns = lap_ns / static_cast<int64_t>(lap_size_);
    for (const uint16_t command : std::span(lap_).first(lap_size_)) {
      counters_->Add(command, Tally::kNanoseconds, each_ns);
    }
    if (tracking_) {
      counters_->command_durations().Add(static_cast<double>(each_ns) / 1e9, lap_size_);
    }
    const int64_t earned = each_ns >= kWorkPerOwnLapNs ? lap_ns / kWorkPerOwnLapNs : 0;
    own_laps_ = std::min(std::max<int64_t>(own_laps_ - 1, 0) + earned, kMaxOwnLaps);
  }
  BeginLap(now_ns);
}

void CommandTimer::EndLapWith(const Call& call) {
  const int64_t now_ns = NowNs();
  const int64_t lap_ns = now_ns - lap_began_ns_;
  if (lap_size_ > 1 && lap_ns >= tick_ns_) {
    // The others ended within one tick, so the time is taken to be this one's.
    --lap_size_;
    EndLap(lap_began_ns_);
    lap_[lap_size_++] = call.command.number;
  }
  if (lap_ns >= slow_ns_) core_->slow_log().Add(SlowEntryOf(call, absl::Nanoseconds(lap_ns)));
  EndLap(now_ns);
}

}  // namespace lapse
