#include "replication/receiver.h"

#include <optional>

#include "absl/strings/str_cat.h"
#include "common/check.h"

namespace lapse {
namespace {

constexpr size_t kKeptBufferBytes = size_t{2} << 20;

}  // namespace

absl::StatusOr<v1::Hello> Receiver::MakeHello() {
  v1::Hello hello;
  hello.set_format_version(kFormatVersion);
  hello_sent_at_ = clock_.Monotonic();
  may_resume_ = journal_.whole() && !applier_.loading();
  if (may_resume_) {
    // While the disk refuses what has arrived, more would only pile up in memory.
    LAPSE_RETURN_IF_ERROR(journal_.log().Flush());
    *hello.mutable_received() = journal_.PositionAt(journal_.log().last_sequence());
  }
  return hello;
}

v1::Probe Receiver::MakeProbe() const {
  v1::Probe probe;
  probe.set_sent_at_ns(absl::ToInt64Nanoseconds(clock_.Monotonic()));
  probe.set_loading(applier_.loading());
  probe.set_applied_sequence(applier_.applied_sequence());
  return probe;
}

bool Receiver::MustHold(const v1::FollowResponse& response) const {
  return (response.start().full_sync() || !response.snapshot().empty()) && applier_.state().paused;
}

absl::Status Receiver::Receive(const v1::FollowResponse& response) {
  if (response.has_start() == started_) {
    return absl::InvalidArgumentError("the stream does not begin with exactly one Start");
  }
  if (response.has_start()) {
    LAPSE_RETURN_IF_ERROR(Begin(response.start()));
  }
  LAPSE_RETURN_IF_ERROR(applier_.state().error);
  LAPSE_RETURN_IF_ERROR(ReceiveLog(response.log()));
  LAPSE_RETURN_IF_ERROR(ReceiveSnapshot(response.snapshot()));
  std::optional<absl::Duration> probe_sent_at;
  if (response.has_echo()) {
    probe_sent_at = absl::Nanoseconds(response.echo().sent_at_ns());
    clock_.Observe(response.echo().wall_clock_us(), clock_.Monotonic() - *probe_sent_at);
  }
  applier_.OnArrival(journal_.log().last_sequence(), probe_sent_at);
  return absl::OkStatus();
}

absl::Status Receiver::Begin(const v1::Start& start) {
  started_ = true;
  if (start.history().epochs().empty()) {
    return absl::InvalidArgumentError("the primary sent no history");
  }
  clock_.Observe(start.wall_clock_us(), clock_.Monotonic() - hello_sent_at_);
  if (start.full_sync()) return applier_.BeginSync(start.history(), start.sequence());
  if (!may_resume_ || start.sequence() != journal_.log().last_sequence()) {
    return absl::InvalidArgumentError("the primary resumes from a position that was not asked for");
  }
  return journal_.AdoptHistory(start.history());
}

absl::Status Receiver::ReceiveLog(std::string_view bytes) {
  Log& log = journal_.log();
  log_bytes_.Append(bytes);
  while (true) {
    LAPSE_ASSIGN_OR_RETURN(const std::optional<Frame> frame, TakeFrame(log_bytes_));
    if (!frame) break;
    const FrameHeader& header = frame->header;
    if (header.kind != FrameKind::kLog || header.records == 0 ||
        header.sequence != log.last_sequence()) {
      return absl::DataLossError(
          absl::StrCat("the stream does not go on with record ", log.last_sequence() + 1));
    }
    log.AppendFrame(*frame);
  }
  log_bytes_.Trim(kKeptBufferBytes);
  return log.Flush();
}

absl::Status Receiver::ReceiveSnapshot(std::string_view bytes) {
  snapshot_bytes_.Append(bytes);
  while (true) {
    LAPSE_ASSIGN_OR_RETURN(const std::optional<Frame> frame, TakeFrame(snapshot_bytes_));
    if (!frame) break;
    LAPSE_RETURN_IF_ERROR(applier_.LoadChunk(*frame));
  }
  if (!applier_.loading()) snapshot_bytes_.Trim(0);
  return absl::OkStatus();
}

}  // namespace lapse
