#include "client/lab/stale_read.h"

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/lab/os/interrupt.h"
#include "client/lab/os/stopwatch.h"
#include "common/check.h"

namespace lapse::lab {
namespace {

constexpr std::string_view kKey = "session";
constexpr absl::Duration kReadInterval = absl::Milliseconds(1);

absl::StatusOr<uint64_t> SequenceOf(const LocalNode& node) {
  LAPSE_ASSIGN_OR_RETURN(const sdk::NodeStatus status, node.admin().Status());
  return status.position.sequence;
}

void Count(Timeline::Reads& reads, absl::Duration time) {
  if (reads.count++ == 0) reads.first = time;
  reads.last = time;
}

// Acts out one trial. Nothing else writes to the primary, so each step is the next record of its
// log. The primary is watched by its position, since a read there would expire the key.
class TrialRun {
 public:
  // Requires: the replica has applied all of the log, which ends at `sequence`.
  TrialRun(const LocalNode& primary, const LocalNode& replica, uint64_t sequence,
           absl::Duration time_limit)
      : primary_(primary),
        replica_(replica),
        time_limit_(time_limit),
        appended_(sequence),
        applied_(sequence) {}

  absl::StatusOr<Timeline> Run(const Trial& trial) {
    sdk::Batch write;
    write.Set(kKey, "alice", {.expiry = trial.ttl});
    LAPSE_RETURN_IF_ERROR(SetDeadline(std::move(write), trial.ttl, timeline_.write));
    if (trial.ending != Ending::kExpires) LAPSE_RETURN_IF_ERROR(CutShort(trial));
    timeline_.del.sequence = records_.back()->sequence + 1;
    records_.push_back(&timeline_.del);
    LAPSE_RETURN_IF_ERROR(WatchUntilApplied(timeline_.del));
    // The polls take turns, so the replica's may be the first to see the DEL.
    timeline_.del.appended = std::min(timeline_.del.appended, timeline_.del.applied);
    return timeline_;
  }

 private:
  // Runs a write that gives the key `ttl`, and notes the deadline that the primary made of it.
  absl::Status SetDeadline(sdk::Batch write, absl::Duration ttl, Timeline::Record& record) {
    const auto slot = write.Command({"PEXPIRETIME", std::string(kKey)});
    const absl::Duration sent = watch_.Elapsed();
    LAPSE_ASSIGN_OR_RETURN(const auto results, primary_.client().Run(std::move(write)));
    LAPSE_RETURN_IF_ERROR(results.FirstError());
    record = {.sequence = ++appended_, .appended = watch_.Elapsed()};
    records_.push_back(&record);

    LAPSE_ASSIGN_OR_RETURN(const sdk::Value unix_ms, results[slot]);
    // A very short TTL can run out before the question is asked.
    const absl::Duration deadline =
        unix_ms.integer > 0 ? watch_.ReadingAt(absl::FromUnixMillis(unix_ms.integer)) : sent + ttl;
    timeline_.deadline = deadline;
    // Or before the answer arrives.
    record.appended = std::min(record.appended, deadline);
    return absl::OkStatus();
  }

  absl::Status CutShort(const Trial& trial) {
    LAPSE_RETURN_IF_ERROR(WatchUntilApplied(timeline_.write));
    if (trial.ending == Ending::kDeleted) {
      timeline_.deadline.reset();
      return primary_.client().Delete(kKey).status();
    }
    sdk::Batch shorten;
    shorten.Expire(kKey, trial.shorter_ttl);
    timeline_.shortening = Timeline::Record{};
    return SetDeadline(std::move(shorten), trial.shorter_ttl, *timeline_.shortening);
  }

  absl::Status WatchUntilApplied(const Timeline::Record& record) {
    while (true) {
      LAPSE_RETURN_IF_ERROR(CheckInterrupted());
      LAPSE_RETURN_IF_ERROR(Poll());
      if (applied_ >= record.sequence && appended_ >= record.sequence) return absl::OkStatus();
      if (watch_.Elapsed() > time_limit_) {
        return absl::DeadlineExceededError(absl::StrCat("the replica has not applied record ",
                                                        record.sequence, " after ",
                                                        absl::FormatDuration(time_limit_)));
      }
      absl::SleepFor(kReadInterval);
    }
  }

  absl::Status Poll() {
    LAPSE_RETURN_IF_ERROR(Follow(primary_, appended_, &Timeline::Record::appended));
    const bool removed = timeline_.del.sequence != 0 && appended_ >= timeline_.del.sequence;
    const bool arrived = applied_ >= timeline_.write.sequence;

    const absl::Duration sent = watch_.Elapsed();
    LAPSE_ASSIGN_OR_RETURN(const auto value, replica_.client().Get(kKey));
    LAPSE_RETURN_IF_ERROR(Follow(replica_, applied_, &Timeline::Record::applied));

    // A record is seen only after the read that it decided, which must not seem to come first.
    if (removed && value.has_value()) {
      Count(timeline_.stale, std::max(sent, timeline_.write.applied));
    } else if (removed && arrived && applied_ < timeline_.del.sequence) {
      Count(timeline_.hidden, watch_.Elapsed());
    }
    return absl::OkStatus();
  }

  // Moves `seen` up to the node's position, and sets `time` in each record that it passes.
  absl::Status Follow(const LocalNode& node, uint64_t& seen,
                      absl::Duration Timeline::Record::* time) {
    LAPSE_ASSIGN_OR_RETURN(const uint64_t sequence, SequenceOf(node));
    const absl::Duration now = watch_.Elapsed();
    for (Timeline::Record* record : records_) {
      if (seen < record->sequence && record->sequence <= sequence) record->*time = now;
    }
    seen = sequence;
    return absl::OkStatus();
  }

  const LocalNode& primary_;
  const LocalNode& replica_;
  const absl::Duration time_limit_;
  const Stopwatch watch_;
  uint64_t appended_;
  uint64_t applied_;
  Timeline timeline_;
  std::vector<Timeline::Record*> records_;  // Those of `timeline_` that have a sequence.
};

}  // namespace

absl::Duration Timeline::StaleWindow() const {
  if (stale.count == 0) return absl::ZeroDuration();
  return stale.last - std::max(deadline.value_or(del.appended), write.applied);
}

absl::StatusOr<StaleReadLab> StaleReadLab::Start(const std::string& lapsed, absl::Duration delay) {
  const std::vector<std::string> flags = {"--appendonly", "no", "--io-threads", "1"};
  StaleReadLab lab;
  lab.delay_ = delay;
  LAPSE_ASSIGN_OR_RETURN(lab.primary_, LocalNode::Start(lapsed, flags));
  LAPSE_ASSIGN_OR_RETURN(lab.replica_, LocalNode::Start(lapsed, lab.primary_->ReplicaFlags(flags)));
  LAPSE_RETURN_IF_ERROR(lab.replica_->admin().SetOptions(
      {{"replica-apply-delay-ms", absl::StrCat(absl::ToInt64Milliseconds(delay))}}));
  // A first call connects, which would show in the timeline.
  LAPSE_RETURN_IF_ERROR(lab.primary_->client().Get(kKey).status());
  LAPSE_RETURN_IF_ERROR(lab.replica_->client().Get(kKey).status());
  return lab;
}

absl::StatusOr<Timeline> StaleReadLab::Run(const Trial& trial) const {
  LAPSE_RETURN_IF_ERROR(
      replica_->admin().SetOptions({{"replica-expired-reads", trial.expired_reads}}));
  LAPSE_ASSIGN_OR_RETURN(const uint64_t sequence, SequenceOf(*primary_));
  const absl::Duration life = trial.ending == Ending::kExpires ? trial.ttl : trial.shorter_ttl;
  return TrialRun(*primary_, *replica_, sequence, life + (2 * delay_) + kPatience).Run(trial);
}

}  // namespace lapse::lab
