#include "replication/stream/fault_controls.h"

namespace lapse {

void FaultControls::SetDelay(absl::Duration delay) {
  const MutexLock lock(mutex_);
  delay_ = delay;
  wakeup_.Notify();
}

absl::Duration FaultControls::delay() const {
  const MutexLock lock(mutex_);
  return delay_;
}

void FaultControls::Pause() {
  paused_ = true;
  const MutexLock waits_for_the_running_slice(apply_mutex_);
}

void FaultControls::Resume() {
  paused_ = false;
  wakeup_.Notify();
}

void FaultControls::OnArrival(uint64_t sequence, std::optional<absl::Duration> fresh_as_of) {
  // Arrivals within one tick are held as one, from the time of the last. That bounds the memory.
  constexpr int64_t kTicksPerDelay = 4096;
  MutexLock lock(mutex_);
  const absl::Duration now = clock_.Monotonic();
  ReleaseAt(now);
  const absl::Duration tick = delay_ / kTicksPerDelay;
  if (!held_.empty() && tick > absl::ZeroDuration() && held_.back().at / tick == now / tick) {
    // An earlier echo stays true of a later sequence.
    if (!fresh_as_of) fresh_as_of = held_.back().fresh_as_of;
    held_.pop_back();
  }
  held_.push_back({now, sequence, fresh_as_of});
  lock.unlock();
  wakeup_.Notify();
}

FaultControls::Released FaultControls::Release() {
  const MutexLock lock(mutex_);
  return ReleaseAt(clock_.Monotonic());
}

FaultControls::Released FaultControls::ReleaseAt(absl::Duration now) {
  for (; !held_.empty(); held_.pop_front()) {
    const Arrival& arrival = held_.front();
    if (arrival.at + delay_ > now) return {released_sequence_, arrival.at + delay_ - now};
    released_sequence_ = arrival.sequence;
    if (arrival.fresh_as_of) lag_.OnEcho(arrival.sequence, *arrival.fresh_as_of);
  }
  return {released_sequence_, absl::InfiniteDuration()};
}

void FaultControls::ForgetEchoes() {
  const MutexLock lock(mutex_);
  for (Arrival& arrival : held_) arrival.fresh_as_of.reset();
  lag_.Reset();
}

void FaultControls::Clear() {
  const MutexLock lock(mutex_);
  held_.clear();
  released_sequence_ = 0;
  lag_.Reset();
}

}  // namespace lapse
