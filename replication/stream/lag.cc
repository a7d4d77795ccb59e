#include "replication/stream/lag.h"

#include <algorithm>
#include <cstddef>

namespace lapse {

std::optional<absl::Duration> Lag::time() const {
  const std::optional<absl::Duration> fresh = fresh_as_of();
  return fresh ? std::optional(clock_.Monotonic() - *fresh) : std::nullopt;
}

LogDistance Lag::unapplied() const {
  if (!applied_.following()) return {};
  const LogPlace applied{applied_.sendable_end().byte, applied_.applied_sequence()};
  const LogPlace end = applied_.log().files().end();
  const MutexLock lock(mutex_);
  return {unreceived_.records + end.sequence - std::min(applied.sequence, end.sequence),
          unreceived_.bytes + end.byte - std::min(applied.byte, end.byte)};
}

void Lag::OnEcho(uint64_t sequence, absl::Duration fresh_as_of) {
  constexpr size_t kMaxEchoes = 4096;
  const MutexLock lock(mutex_);
  if (!echoes_.empty() && echoes_.back().sequence == sequence) echoes_.pop_back();
  if (echoes_.size() == kMaxEchoes) {
    // With fewer echoes the lag is a looser bound, and still a true one.
    for (size_t i = 0; i < kMaxEchoes / 2; ++i) echoes_[i] = echoes_[2 * i];
    echoes_.resize(kMaxEchoes / 2);
  }
  echoes_.push_back({sequence, absl::ToInt64Nanoseconds(fresh_as_of)});
}

void Lag::OnApplied(uint64_t sequence) {
  const MutexLock lock(mutex_);
  const bool whole = !applied_.loading();
  for (; whole && !echoes_.empty() && echoes_.front().sequence <= sequence; echoes_.pop_front()) {
    fresh_as_of_ns_ = std::max(fresh_as_of_ns_.load(), echoes_.front().fresh_as_of_ns);
  }
  for (; !probes_at_.empty() && probes_at_.front() <= sequence; probes_at_.pop_front()) {
    probe_wakeup_.Notify();
  }
}

void Lag::NoteUnreceived(LogDistance distance) {
  const MutexLock lock(mutex_);
  unreceived_ = distance;
}

void Lag::Reset() {
  const MutexLock lock(mutex_);
  echoes_.clear();
  probes_at_.clear();
  fresh_as_of_ns_ = kUnknownNs;
}

void Lag::ProbeAt(uint64_t sequence) {
  constexpr size_t kMaxPendingProbes = 1024;
  const MutexLock lock(mutex_);
  // One that is dropped is made up for by the next regular probe.
  if (probes_at_.size() < kMaxPendingProbes) probes_at_.push_back(sequence);
}

void Lag::ProbeUrgently() {
  urgent_ = true;
  probe_wakeup_.Notify();
}

}  // namespace lapse
