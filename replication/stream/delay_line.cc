#include "replication/stream/delay_line.h"

#include <algorithm>
#include <cstddef>

namespace lapse {
namespace {

// These bound its memory, however long the delay or the pause.
constexpr int64_t kStepsPerDelay = 4096;
constexpr size_t kMaxEchoes = 4096;

}  // namespace

void DelayLine::Add(absl::Duration now, uint64_t sequence,
                    std::optional<absl::Duration> fresh_as_of) {
  Release(now);
  // Arrivals within one step are held as one, from the time of the last.
  const absl::Duration step = delay_ / kStepsPerDelay;
  if (!held_.empty() && step > absl::ZeroDuration() && held_.back().at / step == now / step) {
    // An earlier echo stays true of a later sequence.
    if (!fresh_as_of) fresh_as_of = held_.back().fresh_as_of;
    held_.pop_back();
  }
  held_.push_back({now, sequence, fresh_as_of});
}

absl::Duration DelayLine::Release(absl::Duration now) {
  for (; !held_.empty(); held_.pop_front()) {
    const Arrival& arrival = held_.front();
    if (arrival.at + delay_ > now) return arrival.at + delay_ - now;
    released_sequence_ = arrival.sequence;
    if (arrival.fresh_as_of) AddEcho({arrival.sequence, *arrival.fresh_as_of});
  }
  return absl::InfiniteDuration();
}

void DelayLine::AddEcho(Echo echo) {
  if (!echoes_.empty() && echoes_.back().sequence == echo.sequence) echoes_.pop_back();
  if (echoes_.size() == kMaxEchoes) {
    // With fewer echoes the lag is a looser bound, and still a true one.
    for (size_t i = 0; i < kMaxEchoes / 2; ++i) echoes_[i] = echoes_[2 * i];
    echoes_.resize(kMaxEchoes / 2);
  }
  echoes_.push_back(echo);
}

void DelayLine::OnApplied(uint64_t applied_sequence) {
  for (; !echoes_.empty() && echoes_.front().sequence <= applied_sequence; echoes_.pop_front()) {
    fresh_as_of_ = std::max(fresh_as_of_, std::optional(echoes_.front().fresh_as_of));
  }
}

void DelayLine::ForgetEchoes() {
  for (Arrival& arrival : held_) arrival.fresh_as_of.reset();
  echoes_.clear();
  fresh_as_of_.reset();
}

void DelayLine::Clear() {
  held_.clear();
  released_sequence_ = 0;
  ForgetEchoes();
}

}  // namespace lapse
