#include "replication/journal/compactor.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/check.h"
#include "common/text.h"

namespace lapse {
namespace {

constexpr absl::Duration kCheckInterval = absl::Milliseconds(250);
constexpr absl::Duration kShortestBackoff = absl::Milliseconds(500);
constexpr absl::Duration kLongestBackoff = absl::Seconds(10);
constexpr size_t kSliceBytes = size_t{256} << 10;

}  // namespace

absl::Duration Compactor::RunSlice() {
  if (!compaction_) {
    // One failure may be chance, and writers wait for the next try.
    const bool may_compact = backoff_ <= kShortestBackoff || clock_.Monotonic() >= idle_until_;
    if (!IsDue(room_.Tidy(may_compact))) return kCheckInterval;
    if (const absl::Status begun = Begin(); !begun.ok()) End(begun);
    return absl::ZeroDuration();
  }
  const absl::StatusOr<bool> finished = Continue();
  if (finished.value_or(true)) End(finished.status());
  return absl::ZeroDuration();
}

bool Compactor::IsDue(bool disk_is_tight) const {
  MutexLock lock(mutex_);
  const Settings settings = settings_;
  const bool requested = state_.requested;
  lock.unlock();
  const Log& log = journal_.log();
  const bool rests =
      clock_.Monotonic() < idle_until_ && (!disk_is_tight || backoff_ > absl::ZeroDuration());
  if (!requested && (rests || !journal_.durable() || !journal_.whole() || applied_.loading())) {
    return false;
  }
  if (requested || log.sync_failed()) return true;
  if (log.failing()) return false;
  if (disk_is_tight) return true;
  if (settings.percent == 0) return false;
  // What a replica has yet to apply cannot be dropped, and so does not count.
  const uint64_t end = applied_.sendable_end().byte;
  const uint64_t from = std::min(journal_.data_files().replay_from_byte(), end);
  const auto file_bytes = static_cast<double>(journal_.data_files().snapshot_bytes() + end - from);
  const auto data_bytes = static_cast<double>(journal_.EstimateSnapshot());
  // With no new log it could gain nothing, whatever the estimate says.
  return end > from && file_bytes > std::max<double>(settings.min_bytes,
                                                     data_bytes * (100 + settings.percent) / 100);
}

absl::Status Compactor::Begin() {
  {
    const MutexLock lock(mutex_);
    state_.running = true;
    state_.requested = false;
  }
  began_at_ = clock_.Monotonic();
  if (!journal_.durable()) return absl::FailedPreconditionError("appendonly is no");
  if (journal_.log().sync_failed() &&
      applied_.applied_sequence() < journal_.log().last_sequence()) {
    return absl::UnavailableError("the log must first be applied");
  }
  room_.PrepareCompaction();
  LAPSE_ASSIGN_OR_RETURN(compaction_, BeginCompaction(journal_));
  writer_ = std::make_unique<SnapshotWriter>(applied_);
  first_sequence_.reset();
  written_hash_ = 0;
  return absl::OkStatus();
}

absl::StatusOr<bool> Compactor::Continue() {
  frames_.Clear();
  while (!writer_->done() && frames_.size() < kSliceBytes) {
    const size_t offset = frames_.size();
    const auto memory_bytes = static_cast<double>(journal_.store().used_bytes());
    writer_->WriteFrame(frames_);
    const uint64_t hash =
        std::max(UncheckedFrameHeader(frames_.view().substr(offset)).detail, written_hash_);
    const uint64_t hashes = hash - std::exchange(written_hash_, hash);
    compaction_->memory_bytes += memory_bytes * std::ldexp(static_cast<double>(hashes), -64);
    if (!first_sequence_) first_sequence_ = writer_->sequence();
  }
  absl::Status status = room_.CheckCompaction(compaction_->file.size(), frames_.size());
  if (status.ok()) status = compaction_->file.Append(frames_.view());
  const bool uncovered =
      compaction_->fresh_log && first_sequence_ < compaction_->fresh_log->start_sequence();
  if (compaction_->full_syncs_begun != journal_.full_syncs_begun() || applied_.loading() ||
      uncovered) {
    status = absl::AbortedError("replication overtook it");
  }
  if (!status.ok()) {
    AbandonCompaction(journal_, *compaction_);
    return status;
  }
  if (!writer_->done()) return false;
  LAPSE_RETURN_IF_ERROR(FinishCompaction(journal_, *compaction_, *first_sequence_));
  return true;
}

void Compactor::End(const absl::Status& status) {
  writer_.reset();
  compaction_.reset();
  frames_ = {};
  const absl::Duration took = clock_.Monotonic() - began_at_;
  if (status.ok()) {
    spdlog::info("Compacted the log into a snapshot of {} bytes in {} ms",
                 journal_.data_files().snapshot_bytes(), absl::ToInt64Milliseconds(took));
    backoff_ = absl::ZeroDuration();
  } else {
    spdlog::warn("Compaction failed, and the old files stay: {}", MessageOf(status));
    backoff_ = std::clamp(2 * backoff_, kShortestBackoff, kLongestBackoff);
  }
  // So that it takes no more than half of a core, unless the disk is tight.
  idle_until_ = clock_.Monotonic() + std::max(took, backoff_);
  {
    const MutexLock lock(mutex_);
    state_.running = false;
    ++state_.ended;
    state_.last_status = status;
    state_.last_duration = took;
    state_.succeeded += status.ok() ? 1 : 0;
    if (status.ok()) state_.succeeded_at_unix_ms = clock_.UnixMillis();
  }
  journal_.log().signals().Signal(WaitReason::kTask);
}

void Compactor::Configure(Settings settings) {
  const MutexLock lock(mutex_);
  settings_ = settings;
}

uint64_t Compactor::Request() {
  const MutexLock lock(mutex_);
  state_.requested = true;
  wakeup().Notify();
  return state_.ended + (state_.running ? 2 : 1);
}

Compactor::State Compactor::state() const {
  const MutexLock lock(mutex_);
  return state_;
}

}  // namespace lapse
