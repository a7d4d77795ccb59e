#include "replication/applier.h"

#include <spdlog/spdlog.h>

#include "common/check.h"
#include "common/text.h"

namespace lapse {
namespace {

// It bounds how long Pause() waits.
constexpr size_t kGroupsPerSlice = 2048;

}  // namespace

void Applier::Start() {
  const std::lock_guard lock(apply_mutex_);
  replayer_.StartAt(journal_.log().files().end());
}

absl::Duration Applier::RunSlice() {
  // Checked before apply_mutex_ too, so that a busy applier lets Pause() have it.
  if (state().paused) return absl::InfiniteDuration();
  const std::lock_guard apply_lock(apply_mutex_);
  std::unique_lock state_lock(state_mutex_);
  if (paused_ || loading()) return absl::InfiniteDuration();
  const absl::Duration wait = delay_line_.Release(clock_.Monotonic());
  const uint64_t through = delay_line_.released_sequence();
  state_lock.unlock();
  const absl::StatusOr<size_t> groups = Apply(through, kGroupsPerSlice, {});
  return groups.value_or(0) == kGroupsPerSlice ? absl::ZeroDuration() : wait;
}

absl::StatusOr<size_t> Applier::Apply(uint64_t through, size_t groups,
                                      const Replayer::Visitor& visit) {
  absl::StatusOr<size_t> applied = replayer_.ApplyLog(through, groups, visit);
  journal_.log().KeepFrom(replayer_.read_byte());
  const std::lock_guard lock(state_mutex_);
  if (applied.ok()) {
    delay_line_.OnApplied(applied_sequence());
  } else {
    spdlog::error("Cannot apply the log, so a full sync follows: {}", MessageOf(applied.status()));
    error_ = applied.status();
  }
  return applied;
}

absl::Status Applier::BeginSync(const v1::History& history, uint64_t sequence) {
  const std::lock_guard apply_lock(apply_mutex_);
  replayer_.BeginLoading();
  {
    const std::lock_guard state_lock(state_mutex_);
    delay_line_.Clear();
    error_ = absl::OkStatus();
  }
  LAPSE_RETURN_IF_ERROR(journal_.BeginSync(history, sequence));
  replayer_.StartLoadingAt(journal_.log().files().end());
  journal_.log().KeepFrom(replayer_.read_byte());
  return absl::OkStatus();
}

absl::Status Applier::LoadChunk(const Frame& frame) {
  const std::lock_guard lock(apply_mutex_);
  LAPSE_RETURN_IF_ERROR(journal_.AddChunk(frame));
  LAPSE_RETURN_IF_ERROR(replayer_.ApplyChunk(frame));
  journal_.log().KeepFrom(replayer_.read_byte());
  if (loading()) return absl::OkStatus();
  wakeup_.Notify();
  return journal_.FinishSync();
}

void Applier::OnArrival(uint64_t sequence, std::optional<absl::Duration> probe_sent_at) {
  {
    const std::lock_guard lock(state_mutex_);
    delay_line_.Add(clock_.Monotonic(), sequence, probe_sent_at);
  }
  wakeup_.Notify();
}

void Applier::SetDelay(absl::Duration delay) {
  const std::lock_guard lock(state_mutex_);
  delay_line_.set_delay(delay);
  wakeup_.Notify();
}

void Applier::Pause() {
  {
    const std::lock_guard lock(state_mutex_);
    paused_ = true;
  }
  const std::lock_guard waits_for_the_running_slice(apply_mutex_);
}

void Applier::Resume() {
  const std::lock_guard lock(state_mutex_);
  paused_ = false;
  wakeup_.Notify();
}

absl::StatusOr<size_t> Applier::Step(size_t groups, const Replayer::Visitor& visit) {
  const std::lock_guard apply_lock(apply_mutex_);
  {
    const std::lock_guard state_lock(state_mutex_);
    if (!paused_) return absl::FailedPreconditionError("the replica is not paused");
    delay_line_.Release(clock_.Monotonic());
  }
  if (loading()) return absl::FailedPreconditionError("the replica is loading a snapshot");
  return Apply(journal_.log().files().end().sequence, groups, visit);
}

Applier::State Applier::state() const {
  const std::lock_guard lock(state_mutex_);
  State state{.paused = paused_, .delay = delay_line_.delay(), .error = error_};
  const std::optional<absl::Duration> fresh_as_of = delay_line_.fresh_as_of();
  if (fresh_as_of && !loading()) state.lag = clock_.Monotonic() - *fresh_as_of;
  return state;
}

}  // namespace lapse
