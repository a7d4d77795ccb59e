#include "replication/sender.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "replication/history.h"

namespace lapse {
namespace {

constexpr size_t kMaxPendingEchoes = 1024;
constexpr size_t kChunkBatchBytes = size_t{256} << 10;

}  // namespace

Sender::Sender(Journal& journal, const Clock& clock)
    : journal_(journal), log_(journal.log()), clock_(clock), heard_at_(clock.Monotonic()) {
  log_.files().AddListener(wakeup_);
}

Sender::~Sender() { log_.files().RemoveListener(wakeup_); }

absl::StatusOr<v1::FollowResponse> Sender::Begin(const v1::Hello& hello) {
  if (hello.format_version() < kFormatVersion) {
    return absl::FailedPreconditionError(
        absl::StrCat("the primary writes format version ", kFormatVersion,
                     ", and the replica reads up to ", hello.format_version()));
  }
  LAPSE_RETURN_IF_ERROR(journal_.ActivateLog());
  v1::FollowResponse response;
  v1::Start& start = *response.mutable_start();
  *start.mutable_history() = journal_.history();
  start.set_full_sync(true);
  LogPlace place = log_.files().end();
  if (hello.has_received() && LiesOn(start.history(), hello.received())) {
    const auto found = log_.files().FindAfter(hello.received().sequence());
    if (found.ok() && found->place.sequence == hello.received().sequence()) {
      place = found->place;
      start.set_full_sync(false);
    }
  }
  if (start.full_sync()) snapshot_ = std::make_unique<SnapshotWriter>(journal_.store(), log_);
  sent_byte_ = place.byte;
  start.set_sequence(place.sequence);
  start.set_wall_clock_us(clock_.UnixMicros());
  response.mutable_header()->set_role(v1::ROLE_PRIMARY);
  *response.mutable_header()->mutable_position() = journal_.PositionAt(log_.last_sequence());

  const std::lock_guard lock(mutex_);
  loading_ = start.full_sync();
  applied_sequence_ = place.sequence;
  return response;
}

void Sender::OnProbe(const v1::Probe& probe) {
  {
    const std::lock_guard lock(mutex_);
    loading_ = probe.loading();
    applied_sequence_ = probe.applied_sequence();
    heard_at_ = clock_.Monotonic();
    // A dropped echo only makes the replica's lag a looser bound.
    if (echoes_.size() == kMaxPendingEchoes) echoes_.pop_back();
    echoes_.push_back({probe.sent_at_ns(), {log_.last_sequence()}});
  }
  wakeup_.Notify();
}

bool Sender::Passed(Barrier& barrier) const {
  if (!barrier.byte) {
    const LogPlace end = log_.files().end();
    if (end.sequence < barrier.sequence) return false;
    barrier.byte = end.byte;
  }
  return sent_byte_ >= *barrier.byte;
}

absl::StatusOr<bool> Sender::Next(v1::FollowResponse& response) {
  response.Clear();
  if (snapshot_ != nullptr && chunks_.empty()) {
    while (!snapshot_->done() && chunks_.size() < kChunkBatchBytes) snapshot_->WriteFrame(chunks_);
    chunks_barrier_ = {snapshot_->sequence()};
  }
  std::unique_lock lock(mutex_);
  for (PendingEcho& echo : echoes_) Passed(echo.barrier);
  uint64_t limit_byte = UINT64_MAX;
  if (!echoes_.empty()) limit_byte = echoes_.front().barrier.byte.value_or(limit_byte);
  lock.unlock();

  // Chunks go before newer records, or a busy log would starve them.
  if (snapshot_ != nullptr && Passed(chunks_barrier_)) {
    AddSnapshot(response);
  } else {
    LAPSE_RETURN_IF_ERROR(AddLog(limit_byte, response));
  }

  lock.lock();
  for (; !echoes_.empty() && Passed(echoes_.front().barrier); echoes_.pop_front()) {
    response.mutable_echo()->set_sent_at_ns(echoes_.front().sent_at_ns);
    response.mutable_echo()->set_wall_clock_us(clock_.UnixMicros());
  }
  return !response.log().empty() || !response.snapshot().empty() || response.has_echo();
}

absl::Status Sender::AddLog(uint64_t limit_byte, v1::FollowResponse& response) {
  const uint64_t end_byte = log_.files().end().byte;
  if (snapshot_ != nullptr && end_byte - sent_byte_ > log_.backlog_bytes()) {
    return absl::OutOfRangeError(
        "the full sync fell more than repl-backlog-size behind the writes that came meanwhile");
  }
  const uint64_t stop_byte = std::min({end_byte, limit_byte, sent_byte_ + kPieceBytes});
  if (stop_byte <= sent_byte_) return absl::OkStatus();
  std::string& bytes = *response.mutable_log();
  bytes.resize(stop_byte - sent_byte_);
  LAPSE_RETURN_IF_ERROR(log_.files().Read(sent_byte_, bytes));
  sent_byte_ = stop_byte;
  return absl::OkStatus();
}

void Sender::AddSnapshot(v1::FollowResponse& response) {
  const size_t count = std::min(chunks_.size(), kPieceBytes);
  response.set_snapshot(chunks_.data(), count);
  chunks_.Consume(count);
  if (chunks_.empty() && snapshot_->done()) {
    snapshot_.reset();
    chunks_.Trim(0);
  }
}

absl::Duration Sender::silence() const {
  const std::lock_guard lock(mutex_);
  return clock_.Monotonic() - heard_at_;
}

Sender::Progress Sender::progress() const {
  Progress progress{.silence = silence()};
  std::unique_lock lock(mutex_);
  progress.loading = loading_;
  progress.applied_sequence = applied_sequence_;
  lock.unlock();
  // Of records that were trimmed, all that is known is that they are older than the rest.
  const LogFiles& files = log_.files();
  const auto oldest = files.FindAfter(std::max(progress.applied_sequence, files.start().sequence));
  const std::optional<FrameHeader> header = oldest.ok() ? oldest->header : std::nullopt;
  if (header) {
    const int64_t age_ms = clock_.UnixMillis() - static_cast<int64_t>(header->detail);
    progress.lag = absl::Milliseconds(std::max<int64_t>(age_ms, 0));
  }
  return progress;
}

}  // namespace lapse
