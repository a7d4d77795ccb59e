#include "replication/stream/applier.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <functional>

#include "common/check.h"
#include "common/text.h"

namespace lapse {
namespace {

constexpr absl::Duration kPinRetryInterval = absl::Milliseconds(1);
// Reading the clock costs a fair part of applying one.
constexpr uint64_t kRecordsPerClockRead = 16;

}  // namespace

void Applier::Start() {
  const MutexLock lock(apply_mutex_);
  if (journal_.lacks_keys()) {
    replayer().StartLoadingAt(log_.files().end());
  } else {
    replayer().StartAt(log_.files().end());
  }
  replayer().set_announces(true);
  Reset();
  ReportProgress();
  following_ = true;
}

absl::Status Applier::Drain() {
  verifier_.Fail(absl::AbortedError("the replica changed its role"));
  const MutexLock lock(apply_mutex_);
  return Apply(log_.files().end().sequence, SIZE_MAX, {}).status();
}

void Applier::BeginReload() {
  const MutexLock lock(apply_mutex_);
  replayer().BeginLoading();
}

void Applier::Stop() {
  const MutexLock lock(apply_mutex_);
  following_ = false;
  unapplied_.KeepNothing();
  shortage_.End();
  faults_.Clear();
  faults_.Resume();
}

absl::Duration Applier::RunSlice(size_t most_groups) {
  // Checked before apply_mutex_ too, so that a busy applier lets Pause() have it.
  if (faults_.paused()) return absl::InfiniteDuration();
  const MutexLock lock(apply_mutex_);
  if (!following() || faults_.paused() || loading()) return absl::InfiniteDuration();
  const auto [through, wait] = faults_.Release();
  replayer().set_waits_for_pins(true);
  const absl::StatusOr<size_t> groups = Apply(through, most_groups, {});
  replayer().set_waits_for_pins(false);
  if (!groups.ok()) return wait;
  if (*groups > 0 && applied_sequence() < through) return absl::ZeroDuration();
  if (verifier_.next_sequence() <= applied_sequence()) return absl::ZeroDuration();
  return applied_sequence() < through ? std::min(wait, kPinRetryInterval) : wait;
}

absl::StatusOr<size_t> Applier::Step(size_t groups, const Replayer::Visitor& visit) {
  verifier_.Fail(absl::FailedPreconditionError("the replica is paused"));
  const MutexLock lock(apply_mutex_);
  if (!faults_.paused()) return absl::FailedPreconditionError("the replica is not paused");
  faults_.Release();  // So that the lag counts the echoes that are due.
  if (loading()) return absl::FailedPreconditionError("the replica is loading a snapshot");
  return Apply(log_.files().end().sequence, groups, visit);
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
      lag_.inconsistency_window().AddMilliseconds(std::max(now_ms, change.deadline_ms) -
                                                  change.deadline_ms);
    }
    if (visit) visit(sequence, change);
  };
  // Digests arrive before the records that follow them, and `through` was read before this.
  absl::StatusOr<size_t> applied = replayer().ApplyLog(std::min(through, verifier_.next_sequence()),
                                                       groups, std::cref(measure_and_visit));
  if (applied.ok()) {
    verifier_.Compare(journal_.store(), replayer().applied_sequence());
  } else if (replayer().lacks_memory()) {
    applied = shortage_.NoteOverflow();
    verifier_.Fail(applied.status());
  } else {
    spdlog::error("Cannot apply the log, so a full sync follows: {}", MessageOf(applied.status()));
    verifier_.Fail(applied.status());
    const MutexLock lock(state_mutex_);
    error_ = applied.status();
  }
  ReportProgress();
  return applied;
}

void Applier::ReportProgress() {
  unapplied_.KeepFrom(replayer().applied_frames().byte);
  const uint64_t applied = replayer().applied_sequence();
  {
    const MutexLock lock(state_mutex_);
    applied_frames_ = replayer().applied_frames();
  }
  lag_.OnApplied(applied);
  if (!loading()) relay_.Deliver(applied);
  log_.files().WakeReaders();
  log_.signals().Signal(WaitReason::kPosition);
}

absl::Status Applier::BeginFullSync(const v1::History& history, uint64_t sequence) {
  const MutexLock lock(apply_mutex_);
  replayer().BeginLoading();
  Reset();
  shortage_.End();
  LAPSE_RETURN_IF_ERROR(journal_.BeginFullSync(history, sequence));
  replayer().StartLoadingAt(log_.files().end());
  ReportProgress();
  return absl::OkStatus();
}

absl::Status Applier::LoadChunk(const Frame& frame) {
  const MutexLock lock(apply_mutex_);
  LAPSE_RETURN_IF_ERROR(journal_.AddChunk(frame));
  if (absl::Status applied = replayer().ApplyChunk(frame); !applied.ok()) {
    return replayer().lacks_memory() ? shortage_.NoteOverflow() : applied;
  }
  unapplied_.KeepFrom(replayer().applied_frames().byte);
  if (replayer().loading()) return absl::OkStatus();
  absl::Status finished = journal_.FinishFullSync();
  ReportProgress();
  faults_.wakeup().Notify();
  lag_.probe_wakeup().Notify();
  return finished;
}

void Applier::Reset() {
  relay_.DropDeferred();
  faults_.Clear();
  const MutexLock lock(state_mutex_);
  error_ = absl::OkStatus();
}

absl::Status Applier::error() const {
  LAPSE_RETURN_IF_ERROR(shortage_.status());
  const MutexLock lock(state_mutex_);
  return error_;
}

}  // namespace lapse
