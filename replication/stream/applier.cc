#include "replication/stream/applier.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <functional>

#include "common/check.h"
#include "common/text.h"

namespace lapse {
namespace {

// It bounds how long Pause() waits.
constexpr size_t kGroupsPerSlice = 2048;
constexpr absl::Duration kPinRetryInterval = absl::Milliseconds(1);
constexpr size_t kMaxPendingProbes = 1024;
// Reading the clock costs a fair part of applying one.
constexpr uint64_t kRecordsPerClockRead = 16;

}  // namespace

void Applier::Start() {
  const MutexLock apply_lock(apply_mutex_);
  replayer_.StartAt(log_.files().end());
  relay_.DropHeld();
  replayer_.set_announces(true);
  {
    const MutexLock state_lock(state_mutex_);
    delay_line_.Clear();
    error_ = absl::OkStatus();
  }
  Announce();
  following_ = true;
}

absl::Status Applier::Drain() {
  verifier_.Fail(absl::AbortedError("the replica changed its role"));
  const MutexLock lock(apply_mutex_);
  return Apply(log_.files().end().sequence, SIZE_MAX, {}).status();
}

void Applier::BeginReload() {
  const MutexLock lock(apply_mutex_);
  replayer_.BeginLoading();
}

void Applier::Stop() {
  const MutexLock apply_lock(apply_mutex_);
  following_ = false;
  unapplied_.Release();
  const MutexLock state_lock(state_mutex_);
  delay_line_.Clear();
  fresh_as_of_ns_ = kUnknownNs;
  paused_ = false;
}

absl::Duration Applier::RunSlice() {
  // Checked before apply_mutex_ too, so that a busy applier lets Pause() have it.
  if (state().paused) return absl::InfiniteDuration();
  const MutexLock apply_lock(apply_mutex_);
  MutexLock state_lock(state_mutex_);
  if (!following() || paused_ || loading()) return absl::InfiniteDuration();
  const absl::Duration wait = delay_line_.Release(clock_.Monotonic());
  const uint64_t through = delay_line_.released_sequence();
  state_lock.unlock();
  replayer_.set_waits_for_pins(true);
  const absl::StatusOr<size_t> groups = Apply(through, kGroupsPerSlice, {});
  replayer_.set_waits_for_pins(false);
  if (!groups.ok()) return wait;
  if (*groups > 0 && applied_sequence() < through) return absl::ZeroDuration();
  if (verifier_.next_sequence() <= applied_sequence()) return absl::ZeroDuration();
  return applied_sequence() < through ? std::min(wait, kPinRetryInterval) : wait;
}

absl::StatusOr<size_t> Applier::Apply(uint64_t through, size_t groups,
                                      const Replayer::Visitor& visit) {
  int64_t now_ms = 0;
  uint64_t read_clock_at = 0;
  const auto measure_and_visit = [&](uint64_t sequence, const Change& change) {
    if (change.reason == DeleteReason::kExpired) {
      if (sequence >= read_clock_at) {
        now_ms = clock_.UnixMillis();
        read_clock_at = sequence + kRecordsPerClockRead;
      }
      inconsistency_window_.AddMilliseconds(std::max(now_ms, change.deadline_ms) -
                                            change.deadline_ms);
    }
    if (visit) visit(sequence, change);
  };
  // Digests arrive before the records that follow them, and `through` was read before this.
  absl::StatusOr<size_t> applied = replayer_.ApplyLog(std::min(through, verifier_.next_sequence()),
                                                      groups, std::cref(measure_and_visit));
  if (applied.ok()) {
    verifier_.Compare(journal_.store(), replayer_.applied_sequence());
  } else {
    spdlog::error("Cannot apply the log, so a full sync follows: {}", MessageOf(applied.status()));
    verifier_.Fail(applied.status());
    const MutexLock lock(state_mutex_);
    error_ = applied.status();
  }
  Announce();
  return applied;
}

void Applier::Announce() {
  unapplied_.From(replayer_.applied_frames().byte);
  const uint64_t applied = replayer_.applied_sequence();
  {
    const MutexLock lock(state_mutex_);
    applied_frames_ = replayer_.applied_frames();
    if (!loading()) delay_line_.OnApplied(applied);
    const std::optional<absl::Duration> fresh = delay_line_.fresh_as_of();
    fresh_as_of_ns_ = fresh ? absl::ToInt64Nanoseconds(*fresh) : kUnknownNs;
    for (; !probes_at_.empty() && probes_at_.front() <= applied; probes_at_.pop_front()) {
      probe_wakeup_.Notify();
    }
  }
  if (!loading()) relay_.Release(applied);
  log_.files().NotifyListeners();
  log_.progress().Notify();
}

absl::Status Applier::BeginSync(const v1::History& history, uint64_t sequence) {
  const MutexLock apply_lock(apply_mutex_);
  replayer_.BeginLoading();
  relay_.DropHeld();
  {
    const MutexLock state_lock(state_mutex_);
    delay_line_.Clear();
    probes_at_.clear();
    fresh_as_of_ns_ = kUnknownNs;
    error_ = absl::OkStatus();
  }
  LAPSE_RETURN_IF_ERROR(journal_.BeginSync(history, sequence));
  replayer_.StartLoadingAt(log_.files().end());
  Announce();
  return absl::OkStatus();
}

absl::Status Applier::LoadChunk(const Frame& frame) {
  const MutexLock lock(apply_mutex_);
  LAPSE_RETURN_IF_ERROR(journal_.AddChunk(frame));
  LAPSE_RETURN_IF_ERROR(replayer_.ApplyChunk(frame));
  unapplied_.From(replayer_.applied_frames().byte);
  if (replayer_.loading()) return absl::OkStatus();
  absl::Status finished = journal_.FinishSync();
  Announce();
  wakeup_.Notify();
  probe_wakeup_.Notify();
  return finished;
}

void Applier::OnArrival(uint64_t sequence, std::optional<absl::Duration> fresh_as_of) {
  {
    const MutexLock lock(state_mutex_);
    delay_line_.Add(clock_.Monotonic(), sequence, fresh_as_of);
  }
  wakeup_.Notify();
}

void Applier::NoteUnreceived(Backlog backlog) {
  const MutexLock lock(state_mutex_);
  unreceived_ = backlog;
}

void Applier::ProbeAt(uint64_t sequence) {
  const MutexLock lock(state_mutex_);
  // One that is dropped is made up for by the next regular probe.
  if (probes_at_.size() < kMaxPendingProbes) probes_at_.push_back(sequence);
}

void Applier::ProbeUrgently() {
  urgent_ = true;
  probe_wakeup_.Notify();
}

void Applier::ForgetFreshness() {
  const MutexLock lock(state_mutex_);
  delay_line_.ForgetEchoes();
  fresh_as_of_ns_ = kUnknownNs;
}

std::optional<absl::Duration> Applier::fresh_as_of() const {
  const int64_t ns = fresh_as_of_ns_.load(std::memory_order_acquire);
  return ns == kUnknownNs || loading() ? std::nullopt : std::optional(absl::Nanoseconds(ns));
}

void Applier::SetDelay(absl::Duration delay) {
  const MutexLock lock(state_mutex_);
  delay_line_.set_delay(delay);
  wakeup_.Notify();
}

void Applier::Pause() {
  {
    const MutexLock lock(state_mutex_);
    paused_ = true;
  }
  const MutexLock waits_for_the_running_slice(apply_mutex_);
}

void Applier::Resume() {
  const MutexLock lock(state_mutex_);
  paused_ = false;
  wakeup_.Notify();
}

absl::StatusOr<size_t> Applier::Step(size_t groups, const Replayer::Visitor& visit) {
  verifier_.Fail(absl::FailedPreconditionError("the replica is paused"));
  const MutexLock apply_lock(apply_mutex_);
  {
    const MutexLock state_lock(state_mutex_);
    if (!paused_) return absl::FailedPreconditionError("the replica is not paused");
    delay_line_.Release(clock_.Monotonic());
  }
  if (loading()) return absl::FailedPreconditionError("the replica is loading a snapshot");
  return Apply(log_.files().end().sequence, groups, visit);
}

Applier::State Applier::state() const {
  const MutexLock lock(state_mutex_);
  State state{.paused = paused_, .delay = delay_line_.delay(), .error = error_};
  if (const std::optional<absl::Duration> fresh = fresh_as_of()) {
    state.lag = clock_.Monotonic() - *fresh;
  }
  return state;
}

Backlog Applier::backlog() const {
  if (!following()) return {};
  const uint64_t applied = applied_sequence();
  const LogPlace end = log_.files().end();
  const MutexLock lock(state_mutex_);
  return {unreceived_.records + end.sequence - std::min(applied, end.sequence),
          unreceived_.bytes + end.byte - std::min(applied_frames_.byte, end.byte)};
}

}  // namespace lapse
