#include "replication/stream/receiver.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "common/text.h"
#include "replication/journal/room_keeper.h"
#include "replication/stream/set_aside.h"
#include "replication/stream/sync_room.h"

namespace lapse {
namespace {

constexpr size_t kKeptInputBytes = size_t{2} << 20;

}  // namespace

Receiver::~Receiver() {
  applier_.verifier().Fail(absl::UnavailableError("the replica lost its link"));
}

absl::StatusOr<v1::Hello> Receiver::MakeHello(bool may_be_wiped, uint64_t elected_epoch) {
  v1::Hello hello;
  hello.set_node_id(node_id_);
  hello.set_elected_epoch(elected_epoch_ = elected_epoch);
  if (!may_be_wiped) {
    for (const uint64_t id : journal_.GuardedEpochs()) hello.add_guarded_epoch_ids(id);
  }
  hello.set_format_version(kFormatVersion);
  hello.set_feature_level(kFeatureLevel);
  hello.set_databases(journal_.store().databases());
  hello.set_memory_room_bytes(applier_.shortage().room_bytes());
  hello_sent_at_ = clock_.Monotonic();
  *hello.mutable_room() = DescribeRoom(journal_, applier_);
  // On a full disk it can go on only by a full sync, once the primary's data is small enough.
  const bool stuck =
      (journal_.refused_log() || journal_.log().failing()) && journal_.log().throttle().full();
  journal_.refused_log() = stuck;
  may_resume_ = journal_.whole() && !applier_.loading() && !stuck && !applier_.shortage().lasts();
  if (may_resume_) {
    // While the disk refuses what has arrived, more would only pile up in memory.
    LAPSE_RETURN_IF_ERROR(journal_.log().Flush());
    LAPSE_RETURN_IF_ERROR(journal_.log().error());
    hello.set_applied_sequence(applier_.applied_sequence());
    *hello.mutable_received() = journal_.lineage().AuthorOf(journal_.log().last_sequence());
  }
  return hello;
}

v1::Probe Receiver::MakeProbe() {
  v1::Probe probe;
  probe.set_sent_at_ns(absl::ToInt64Nanoseconds(clock_.Monotonic()));
  // While a full sync is held, the data is of another history, and counts for nothing.
  if (started_) {
    probe.set_loading(applier_.loading());
    probe.set_applied_sequence(applier_.applied_sequence());
  } else {
    probe.set_loading(true);
  }
  if (const std::optional<v1::Receipt> receipt = MakeReceipt()) *probe.mutable_receipt() = *receipt;
  if (const MutexLock lock(promise_mutex_); promise_) {
    *probe.mutable_promise() = *promise_;
  }
  probe.set_urgent(applier_.lag().TakeUrgency());
  if (std::optional<v1::DigestRequest> request = applier_.verifier().TakeRequest()) {
    *probe.mutable_digest_request() = *std::move(request);
  }
  return probe;
}

std::optional<v1::Receipt> Receiver::MakeReceipt() const {
  if (!started_ || applier_.loading() || applier_.shortage().lasts()) return std::nullopt;
  v1::Receipt receipt;
  receipt.set_copy_id(journal_.copy_ids().current());
  if (receipt.copy_id() == 0) return std::nullopt;  // It takes no part in elections.
  receipt.set_sequence(journal_.log().files().end().sequence);
  return receipt;
}

bool Receiver::WaitsForResume(const v1::FollowResponse& response) const {
  return (response.start().full_sync() || !response.snapshot().empty()) &&
         applier_.faults().paused();
}

bool Receiver::MustWait(const v1::FollowResponse& response) const {
  return WaitsForResume(response) || JudgeRoom(response) == Throttle::Verdict::kWait;
}

Throttle::Verdict Receiver::JudgeRoom(const v1::FollowResponse& response) const {
  using enum Throttle::Verdict;
  Log& log = journal_.log();
  // In a full sync nothing can be freed by waiting, and the sender keeps to the room.
  if (!journal_.whole() || applier_.loading() || log.failing()) return kGo;
  if (response.start().full_sync()) {
    // The room that is kept for its own next snapshot will serve this one.
    const uint64_t needed = response.start().sync_bytes();
    const uint64_t bytes = needed - std::min(needed, journal_.EstimateSnapshot());
    const std::optional<DiskBudget> budget = MeasureDisk(journal_, applier_);
    if (!budget || std::cmp_less_equal(bytes, budget->spare())) return kGo;
    return log.throttle().Judge(bytes, /*adds_data=*/true) == kWait ? kWait : kGo;
  }
  if (response.log().empty()) return kGo;
  const uint64_t bytes = log_bytes_.size() + response.log().size();
  if (!journal_.durable()) {
    const uint64_t applied_byte = applier_.sendable_end().byte;
    const uint64_t unapplied = log.files().end().byte - applied_byte;
    if (unapplied > 0 && unapplied + bytes > log.memory_limit_bytes()) return kWait;
  }
  // It cannot tell deletions from the rest, and must not keep them out.
  return log.throttle().Judge(bytes, /*adds_data=*/false);
}

absl::Status Receiver::CheckRoom(const v1::FollowResponse& response) {
  if (journal_.in_full_sync()) {
    if (!journal_.durable() && unchunked_bytes_ > 2 * journal_.log().memory_limit_bytes()) {
      return absl::ResourceExhaustedError("the full sync's log outran its snapshot");
    }
    const size_t log_bytes = log_bytes_.size() + response.log().size();
    return journal_.MakeRoomInFullSync(log_bytes + snapshot_bytes_.size() +
                                       response.snapshot().size());
  }
  if (JudgeRoom(response) != Throttle::Verdict::kRefuse) return absl::OkStatus();
  journal_.refused_log() = true;
  return absl::ResourceExhaustedError(
      absl::StrCat("the disk of ", journal_.disk().path(), " is full"));
}

absl::Status Receiver::Receive(const v1::FollowResponse& response) {
  if (!started_ && !response.chain().empty()) {
    NoteChain(response);
    if (response.needed_memory_bytes() != 0) {
      return applier_.shortage().NoteRefusal(response.needed_memory_bytes());
    }
    if (!response.has_start()) return absl::OkStatus();  // A refusal follows.
  }
  if (response.has_start() == started_) {
    return absl::InvalidArgumentError("the stream does not begin with exactly one Start");
  }
  if (response.has_start()) {
    LAPSE_RETURN_IF_ERROR(Begin(response.start()));
    started_ = true;
  }
  LAPSE_RETURN_IF_ERROR(applier_.error());
  if (response.has_promise_request()) {
    const MutexLock lock(promise_mutex_);
    promise_ = journal_.promises().Give(response.promise_request());
  }
  if (response.has_digests()) applier_.verifier().OnDigests(response.digests());
  LAPSE_RETURN_IF_ERROR(CheckRoom(response));
  if (absl::Status logged = ReceiveLog(response.log()); !logged.ok()) {
    // After a failed sync no link is made until a snapshot is written, which needs these applied.
    applier_.faults().OnArrival(journal_.log().last_sequence(), std::nullopt);
    return logged;
  }
  LAPSE_RETURN_IF_ERROR(ReceiveSnapshot(response.snapshot()));
  for (const v1::Publication& part : response.publications()) ReceivePublication(part);
  std::optional<absl::Duration> fresh_as_of;
  if (response.has_echo()) {
    const v1::Echo& echo = response.echo();
    const absl::Duration sent_at = absl::Nanoseconds(echo.sent_at_ns());
    clock_.Observe(echo.wall_clock_us(), clock_.Monotonic() - sent_at);
    if (!echo.lag_unknown()) fresh_as_of = sent_at - absl::Nanoseconds(echo.lag_ns());
  }
  if (response.confirm_sequence() != 0) applier_.lag().ProbeAt(response.confirm_sequence());
  const uint64_t received = journal_.log().last_sequence();
  applier_.lag().NoteUnreceived({std::max(response.primary_sequence(), received) - received,
                                 response.unsent_bytes() + log_bytes_.size()});
  applier_.faults().OnArrival(received, fresh_as_of);
  return absl::OkStatus();
}

// In a cycle the chain is cut after this node, or it would grow with each round.
void Receiver::NoteChain(const v1::FollowResponse& response) {
  const auto& chain = response.chain();
  const auto self = std::ranges::find(chain, node_id_);
  journal_.lineage().SetChain({self == chain.end() ? chain.begin() : self + 1, chain.end()});
  journal_.log().files().WakeReaders();
}

absl::Status Receiver::Begin(const v1::Start& start) {
  if (start.history().epochs().empty()) {
    return absl::InvalidArgumentError("the primary sent no history");
  }
  record_check_.OnStart(start);
  clock_.Observe(start.wall_clock_us(), clock_.Monotonic() - hello_sent_at_);
  if (start.full_sync()) {
    const absl::Status kept = SetAside(journal_, applier_, start, elected_epoch_ != 0, node_id_);
    LAPSE_RETURN_IF_ERROR(WithContext(kept, "cannot set aside the writes that the primary lacks"));
    return applier_.BeginFullSync(start.history(), start.sequence());
  }
  if (!may_resume_ || start.sequence() != journal_.log().last_sequence()) {
    return absl::InvalidArgumentError("the primary resumes from a position that was not asked for");
  }
  return journal_.AdoptHistory(start.history());
}

absl::Status Receiver::Gather(std::string_view bytes, ByteBuffer& frames) {
  // One is here, one in the log's buffers or the applier's, and one in the store.
  constexpr size_t kCopies = 3;
  if (frames.size() > kKeptInputBytes &&
      !journal_.store().HasCapacityFor(kCopies * frames.size())) {
    return applier_.shortage().NoteOverflow();
  }
  frames.Append(bytes);
  return absl::OkStatus();
}

absl::Status Receiver::ReceiveLog(std::string_view bytes) {
  Log& log = journal_.log();
  LAPSE_RETURN_IF_ERROR(Gather(bytes, log_bytes_));
  while (true) {
    LAPSE_ASSIGN_OR_RETURN(const std::optional<Frame> frame, TakeFrame(log_bytes_));
    if (!frame) break;
    const FrameHeader& header = frame->header;
    if (header.kind != FrameKind::kLog || header.records == 0 ||
        header.sequence != log.last_sequence()) {
      return absl::DataLossError(
          absl::StrCat("the stream does not go on with record ", log.last_sequence() + 1));
    }
    LAPSE_RETURN_IF_ERROR(record_check_.Check(*frame));
    log.AppendFrame(*frame);
    unchunked_bytes_ += std::min(frame->bytes.size(), log.memory_limit_bytes() / 8);
  }
  log_bytes_.Trim(kKeptInputBytes);
  LAPSE_RETURN_IF_ERROR(log.Flush());
  return log.failing() ? log.error() : absl::OkStatus();
}

absl::Status Receiver::ReceiveSnapshot(std::string_view bytes) {
  LAPSE_RETURN_IF_ERROR(Gather(bytes, snapshot_bytes_));
  while (true) {
    LAPSE_ASSIGN_OR_RETURN(const std::optional<Frame> frame, TakeFrame(snapshot_bytes_));
    if (!frame) break;
    LAPSE_RETURN_IF_ERROR(record_check_.Check(*frame));
    LAPSE_RETURN_IF_ERROR(applier_.LoadChunk(*frame));
    unchunked_bytes_ = 0;
  }
  if (!applier_.loading()) snapshot_bytes_.Trim(0);
  return absl::OkStatus();
}

void Receiver::ReceivePublication(const v1::Publication& publication) {
  MessageRelay& relay = applier_.relay();
  if (payload_) *payload_ += publication.payload();
  if (payload_ && payload_->size() > relay.limit_bytes()) payload_.reset();
  if (publication.unfinished()) return;
  std::optional<std::string> payload = std::exchange(payload_, "");
  if (!payload) return relay.CountDropped();
  relay.Defer(std::make_shared<Message>(publication.channel(), *std::move(payload), false,
                                        publication.sequence()));
}

}  // namespace lapse
