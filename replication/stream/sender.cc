#include "replication/stream/sender.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "replication/format/compatibility.h"
#include "replication/format/history.h"

namespace lapse {
namespace {

constexpr size_t kMaxPendingEchoes = 1024;
constexpr size_t kChunkBatchBytes = size_t{256} << 10;
// A full sync that is this far behind the log writes the rest of its snapshot ahead, in
// batches. It then needs only the log up to that moment, and so ends however fast writes come.
constexpr uint64_t kWriteAheadLagBytes = uint64_t{8} << 20;
constexpr uint64_t kWriteAheadBatchBytes = uint64_t{16} << 20;

absl::Status LineageChanged() {
  return absl::UnavailableError("the node that it follows changed its role or its history");
}

}  // namespace

Sender::Sender(Journal& journal, Applier& applier, const Clock& clock, uint64_t node_id)
    : journal_(journal),
      applier_(applier),
      log_(journal.log()),
      clock_(clock),
      node_id_(node_id),
      lineage_version_(journal.lineage().version()),
      heard_at_(clock.Monotonic()) {}

v1::FollowResponse Sender::ChainResponse() const {
  v1::FollowResponse response;
  for (const uint64_t id : journal_.lineage().chain()) response.add_chain(id);
  response.add_chain(node_id_);
  response.set_needed_memory_bytes(needed_memory_bytes_);
  return response;
}

absl::Status Sender::CheckHello(const v1::Hello& hello, const v1::History& history) const {
  LAPSE_RETURN_IF_ERROR(CheckVersions(hello));
  if (hello.node_id() == node_id_) {
    return absl::FailedPreconditionError("that is this node itself, which it cannot follow");
  }
  if (std::ranges::count(journal_.lineage().chain(), hello.node_id()) > 0) {
    return absl::FailedPreconditionError(
        "that node follows this one, so they form a cycle: give one of them REPLICAOF NO ONE");
  }
  if (PositionIn(history, UINT64_MAX).epoch_number() < hello.elected_epoch()) {
    return absl::UnavailableError(
        absl::StrCat("that node has not begun epoch ", hello.elected_epoch()));
  }
  if (applier_.loading() || !journal_.whole()) {
    return absl::UnavailableError("that node is a replica which has not yet synced");
  }
  const auto is_shared = [&](uint64_t id) { return HasEpoch(history, id); };
  if (!hello.guarded_epoch_ids().empty() &&
      std::ranges::none_of(hello.guarded_epoch_ids(), is_shared)) {
    return absl::FailedPreconditionError(absl::StrCat(
        "refusing to be wiped: that node shares no epoch with the data here, as when it has "
        "restarted empty. An explicit REPLICAOF overrides this, and ",
        hello.elected_epoch() == 0 ? "REPLICAOF NO ONE" : "lapsed --backup", " keeps the data"));
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::FollowResponse> Sender::Begin(const v1::Hello& hello) {
  v1::FollowResponse response = ChainResponse();
  v1::Start& start = *response.mutable_start();
  *start.mutable_history() = journal_.lineage().history();
  LAPSE_RETURN_IF_ERROR(CheckHello(hello, start.history()));
  LAPSE_RETURN_IF_ERROR(journal_.KeepBacklog());
  replica_id_ = hello.node_id();
  reader_.KeepFrom(0);
  start.set_full_sync(true);
  LogPlace place;
  if (hello.has_received() && LiesOn(start.history(), hello.received())) {
    const uint64_t received = hello.received().sequence();
    if (applier_.following() && received > log_.files().end().sequence) {
      return absl::UnavailableError("that node is a replica which has not yet come as far");
    }
    const auto found = log_.files().FindAfter(received);
    if (found.ok() && found->place.sequence == received) {
      place = found->place;
      start.set_full_sync(false);
    }
  }
  if (start.full_sync()) {
    reader_.KeepNothing();  // Planning may take long.
    LAPSE_ASSIGN_OR_RETURN(const uint64_t bytes,
                           pacer_.emplace(journal_, applier_).Plan(hello.room()));
    start.set_sync_bytes(bytes);
    reader_.KeepFrom(0);
    place = applier_.sendable_end();
  }
  if (journal_.lineage().version() != lineage_version_) return LineageChanged();
  // The replica would drop its data for a snapshot that cannot be finished.
  if (start.full_sync() && log_.failing() && place.sequence < applier_.applied_sequence()) {
    return absl::UnavailableError("that node cannot write its log");
  }
  if (start.full_sync()) {
    LAPSE_RETURN_IF_ERROR(CheckSnapshotFits(hello, journal_.store()));
    const size_t used_bytes = journal_.store().used_bytes();
    if (hello.memory_room_bytes() != 0 && used_bytes > hello.memory_room_bytes()) {
      needed_memory_bytes_ = used_bytes;
      return absl::ResourceExhaustedError("the replica has too little memory for the data");
    }
  }
  start.set_databases(journal_.store().databases());
  sent_byte_ = place.byte;
  reader_.KeepFrom(sent_byte_);
  reader_.NoteProgress(sent_byte_, clock_.Monotonic());
  if (start.full_sync()) {
    full_sync_ = std::make_unique<FullSync>(journal_, applier_);
    pacer_->Start(sent_byte_);
  } else {
    reader_.KeepNothing();
  }
  start.set_sequence(place.sequence);
  AddUnsent(response);
  AskForPromise(response);
  start.set_wall_clock_us(clock_.UnixMicros());
  response.mutable_header()->set_role(applier_.following() ? v1::ROLE_REPLICA : v1::ROLE_PRIMARY);
  *response.mutable_header()->mutable_position() =
      PositionIn(start.history(), applier_.applied_sequence());

  NoteOldestUnapplied(std::min(place.sequence, hello.applied_sequence()));
  const MutexLock lock(mutex_);
  loading_ = start.full_sync();
  // What it has received it may not have applied, and its first probe will tell.
  applied_sequence_ = std::min(place.sequence, hello.applied_sequence());
  if (loading_) {
    applied_sequence_ = place.sequence;
    moved_at_ = clock_.Monotonic();
  }
  return response;
}

void Sender::OnReceipt(const v1::Receipt& receipt, std::optional<absl::Duration> asked_at) {
  // A stream of an earlier history says nothing of this one.
  if (journal_.lease().endless() || applier_.following() ||
      journal_.lineage().version() != lineage_version_) {
    return;
  }
  journal_.in_sync().OnReceipt(replica_id_, receipt, asked_at);
  received_sequence_ = receipt.sequence();
}

bool Sender::AwaitsReceipt() const { return received_sequence_ < log_.committed_sequence(); }

void Sender::AskForPromise(v1::FollowResponse& response) const {
  if (const auto request = journal_.lease().Ask()) *response.mutable_promise_request() = *request;
}

void Sender::OnProbe(const v1::Probe& probe) {
  std::optional<absl::Duration> asked_at;
  // The promise comes first, so that the lease has it by the time that the replica is listed.
  if (probe.has_promise() && journal_.lease().OnPromise(replica_id_, probe.promise())) {
    asked_at = absl::Nanoseconds(probe.promise().asked_at_ns());
  }
  if (probe.has_receipt()) OnReceipt(probe.receipt(), asked_at);
  promise_due_ = true;
  PendingEcho pending;
  pending.echo.set_sent_at_ns(probe.sent_at_ns());
  // The lag is read first, since it is true of any later sequence too.
  if (applier_.following()) {
    const std::optional<absl::Duration> lag = applier_.lag().time();
    pending.echo.set_lag_unknown(!lag);
    if (lag) pending.echo.set_lag_ns(absl::ToInt64Nanoseconds(*lag));
    if (probe.urgent()) applier_.lag().ProbeUrgently();
  }
  // Without its lease a primary cannot say that it has the latest writes.
  const bool echoes = applier_.following() || journal_.lease().held();
  pending.barrier.sequence = applier_.applied_sequence();
  if (!probe.loading()) NoteOldestUnapplied(probe.applied_sequence());
  {
    const MutexLock lock(mutex_);
    loading_ = probe.loading();
    applied_sequence_ = probe.applied_sequence();
    heard_at_ = clock_.Monotonic();
    if (probe.has_digest_request()) digest_request_ = probe.digest_request();
    // A dropped echo only makes the replica's lag a looser bound.
    if (echoes_.size() == kMaxPendingEchoes) echoes_.pop_back();
    if (echoes) echoes_.push_back(std::move(pending));
  }
  wakeup_.Notify();
  log_.signals().Signal(WaitReason::kConfirmation);
}

void Sender::NoteOldestUnapplied(uint64_t applied_sequence) {
  // The search reads the log, and a time that is so recent is good enough.
  constexpr absl::Duration kRecent = absl::Milliseconds(250);
  MutexLock lock(mutex_);
  if (unapplied_unix_ms_ && AgeOf(*unapplied_unix_ms_) < kRecent) return;
  lock.unlock();
  const std::optional<LogFiles::Found> oldest = FindOldestAfter(applied_sequence);
  lock.lock();
  unapplied_unix_ms_.reset();
  if (oldest) unapplied_unix_ms_ = static_cast<int64_t>(oldest->header->detail);
}

// A record that came after the last probe is no older than the silence.
bool Sender::KeepsUp(absl::Duration max_lag) const {
  const MutexLock lock(mutex_);
  return !loading_ && clock_.Monotonic() - heard_at_ <= max_lag &&
         (!unapplied_unix_ms_ || AgeOf(*unapplied_unix_ms_) <= max_lag);
}

absl::Duration Sender::AgeOf(int64_t unix_ms) const {
  return absl::Milliseconds(std::max<int64_t>(clock_.UnixMillis() - unix_ms, 0));
}

// Of records that were trimmed, all that is known is that they are older than the rest.
std::optional<LogFiles::Found> Sender::FindOldestAfter(uint64_t sequence) const {
  const LogFiles& files = log_.files();
  const auto oldest = files.FindAfter(std::max(sequence, files.start().sequence));
  return oldest.ok() && oldest->header ? std::optional(*oldest) : std::nullopt;
}

bool Sender::Confirm(uint64_t sequence) {
  const MutexLock lock(mutex_);
  if (journal_.lineage().version() != lineage_version_) return false;
  if (!loading_ && applied_sequence_ >= sequence) return true;
  if (sequence > confirm_sequence_) {
    confirm_sequence_ = sequence;
    must_ask_ = true;
    wakeup_.Notify();
    hurry_.Notify();
  }
  return false;
}

bool Sender::Passed(Barrier& barrier) const {
  if (!barrier.byte) {
    const LogPlace end = applier_.sendable_end();
    if (end.sequence < barrier.sequence) return false;
    barrier.byte = end.byte;
  }
  return sent_byte_ >= *barrier.byte;
}

absl::StatusOr<bool> Sender::Next(v1::FollowResponse& response) {
  response.Clear();
  const absl::Status filled = Fill(response);
  // Checked afterwards, so that nothing of a new history goes out under the old one.
  if (journal_.lineage().version() != lineage_version_) return LineageChanged();
  if (applier_.loading()) return absl::UnavailableError("the node that it follows is loading");
  LAPSE_RETURN_IF_ERROR(filled);
  const bool writes_ahead =
      full_sync_ != nullptr && full_sync_->writes_ahead && !full_sync_->writer.done();
  if (writes_ahead) wakeup_.Notify();
  AddUnsent(response);
  if (promise_due_.exchange(false)) AskForPromise(response);
  response.set_wants_receipt(!response.log().empty() && !applier_.following() &&
                             journal_.in_sync().wants_receipts());
  return response.has_promise_request() || !response.log().empty() ||
         !response.snapshot().empty() || response.has_echo() || response.has_digests() ||
         response.confirm_sequence() != 0 || !response.publications().empty();
}

absl::Status Sender::Fill(v1::FollowResponse& response) {
  if (full_sync_ != nullptr) WriteSnapshot();
  MutexLock lock(mutex_);
  for (PendingEcho& echo : echoes_) Passed(echo.barrier);
  uint64_t limit_byte = UINT64_MAX;
  if (!echoes_.empty()) limit_byte = echoes_.front().barrier.byte.value_or(limit_byte);
  if (std::exchange(must_ask_, false)) response.set_confirm_sequence(confirm_sequence_);
  if (digest_request_) digests_ = DigestCursor(*std::exchange(digest_request_, std::nullopt));
  lock.unlock();

  // Chunks go before newer records, or a busy log would starve them.
  if (full_sync_ != nullptr && Passed(full_sync_->barrier)) {
    LAPSE_RETURN_IF_ERROR(full_sync_->spool.Take(kPieceBytes, *response.mutable_snapshot()));
    if (full_sync_->spool.size() == 0 && full_sync_->writer.done()) {
      full_sync_.reset();
      most_bytes_behind_ =
          2 * std::max(applier_.sendable_end().byte - sent_byte_, log_.backlog_bytes());
    }
  } else {
    LAPSE_RETURN_IF_ERROR(AddLog(limit_byte, response));
  }

  reader_.NoteProgress(sent_byte_, clock_.Monotonic());
  if (pacer_ && (full_sync_ == nullptr || full_sync_->writer.done())) {
    pacer_->PaceCatchUp(sent_byte_);
  }
  if (full_sync_ == nullptr && response.snapshot().empty()) AddDigests(response);
  if (messages_.Prepare()) AddMessages(response);

  lock.lock();
  const bool keeps_log = full_sync_ != nullptr || most_bytes_behind_;
  moved_at_ = keeps_log ? std::optional(clock_.Monotonic()) : std::nullopt;
  for (; !echoes_.empty() && Passed(echoes_.front().barrier); echoes_.pop_front()) {
    *response.mutable_echo() = echoes_.front().echo;
    response.mutable_echo()->set_wall_clock_us(clock_.UnixMicros());
  }
  return absl::OkStatus();
}

// If the disk has room it leaves nothing pinned, since the replica may never take what is sent.
void Sender::WriteSnapshot() {
  FullSync& sync = *full_sync_;
  if (sync.writer.done()) return;
  const bool may_write_ahead = pacer_->MayWriteAhead();
  sync.writes_ahead =
      may_write_ahead &&
      (sync.writes_ahead || applier_.sendable_end().byte - sent_byte_ > kWriteAheadLagBytes);
  pacer_->PaceSnapshot(may_write_ahead);
  if (sync.spool.size() > 0 && !sync.writes_ahead) return;
  const uint64_t before = sync.spool.size();
  const uint64_t enough =
      sync.spool.size() + (sync.writes_ahead ? kWriteAheadBatchBytes : kChunkBatchBytes);
  while (!sync.writer.done() && (sync.spool.size() < enough || sync.writer.holds_pins())) {
    sync.writer.WriteFrame(sync.spool.back());
    if (!sync.spool.must_spill()) continue;
    if (pacer_->MaySpill(sync.spool.size()) && sync.spool.Spill().ok()) continue;
    sync.writes_ahead = false;
    break;
  }
  pacer_->OnWritten(sync.spool.size() - before, sent_byte_);
  sync.barrier = {sync.writer.sequence()};
}

absl::Status Sender::AddLog(uint64_t limit_byte, v1::FollowResponse& response) {
  const uint64_t end_byte = applier_.sendable_end().byte;
  const uint64_t stop_byte = std::min({end_byte, limit_byte, sent_byte_ + kPieceBytes});
  if (stop_byte > sent_byte_) {
    std::string& bytes = *response.mutable_log();
    bytes.resize(stop_byte - sent_byte_);
    LAPSE_RETURN_IF_ERROR(log_.files().Read(sent_byte_, bytes));
    sent_byte_ = stop_byte;
  }
  if (full_sync_ == nullptr && !most_bytes_behind_) return absl::OkStatus();
  reader_.KeepFrom(sent_byte_);
  if (full_sync_ != nullptr) return absl::OkStatus();
  if (journal_.durable() && end_byte - sent_byte_ > *most_bytes_behind_) {
    return absl::OutOfRangeError("since its full sync it has kept losing ground to the writes");
  }
  if (end_byte - sent_byte_ <= log_.backlog_bytes() / 2 && !pacer_->StillNeeded()) {
    reader_.KeepNothing();
    most_bytes_behind_.reset();
    pacer_.reset();
  }
  return absl::OkStatus();
}

// Each is of a sequence no lower than what has been sent, so the replica has it in time.
void Sender::AddDigests(v1::FollowResponse& response) {
  if (digests_.done()) return;
  // A replica may resume from beyond what this node has applied.
  if (applier_.sendable_end().byte < sent_byte_) return;
  *response.mutable_digests() = digests_.Next(applier_);
  log_.signals().Signal(WaitReason::kPin);
}

void Sender::AddUnsent(v1::FollowResponse& response) const {
  const LogDistance own = applier_.lag().unapplied();
  const LogPlace end = applier_.sendable_end();
  const uint64_t applied = applier_.following() ? applier_.applied_sequence() : end.sequence;
  response.set_primary_sequence(applied + own.records);
  response.set_unsent_bytes(std::max(end.byte + own.bytes, sent_byte_) - sent_byte_);
}

void Sender::AddMessages(v1::FollowResponse& response) {
  const LogPlace end = applier_.sendable_end();
  if (sent_byte_ >= noted_end_.byte) sent_sequence_ = std::exchange(noted_end_, end).sequence;
  if (sent_byte_ >= end.byte) sent_sequence_ = end.sequence;
  messages_.Fill(sent_sequence_, kPieceBytes, response);
}

absl::Duration Sender::silence() const {
  const MutexLock lock(mutex_);
  return clock_.Monotonic() - heard_at_;
}

absl::Duration Sender::stall() const {
  const MutexLock lock(mutex_);
  return moved_at_ ? clock_.Monotonic() - *moved_at_ : absl::ZeroDuration();
}

void Sender::CountAsLoading() {
  const MutexLock lock(mutex_);
  loading_ = true;
}

Sender::Progress Sender::progress() const {
  Progress progress{.silence = silence()};
  MutexLock lock(mutex_);
  progress.loading = loading_;
  progress.applied_sequence = applied_sequence_;
  lock.unlock();
  if (const std::optional<LogFiles::Found> oldest = FindOldestAfter(progress.applied_sequence)) {
    progress.lag = AgeOf(static_cast<int64_t>(oldest->header->detail));
    const LogPlace end = log_.files().end();
    progress.unapplied = {end.sequence - std::min(progress.applied_sequence, end.sequence),
                          end.byte - oldest->place.byte};
  }
  return progress;
}

}  // namespace lapse
