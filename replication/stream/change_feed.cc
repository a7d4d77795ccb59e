#include "replication/stream/change_feed.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "replication/format/history.h"

namespace lapse {
namespace {

// A response is all that a slow watcher makes the node hold.
constexpr size_t kResponseBytes = size_t{64} << 10;
constexpr size_t kBytesPerEvent = 128;
// Among changes to other keys, the watcher still hears from the node.
constexpr uint64_t kRecordsPerResponse = 16384;

v1::EventKind KindOf(const LogSkimmer::Outline& record) {
  const EffectRow::Target target = RowOf(record.effect).target;
  if (target >= EffectRow::kDatabase) return v1::EVENT_KIND_FLUSHED;
  if (target == EffectRow::kKeyDeadline) return v1::EVENT_KIND_DEADLINE_CHANGED;
  if (target != EffectRow::kKeyExistence) return v1::EVENT_KIND_WRITTEN;
  if (record.reason == DeleteReason::kExpired) return v1::EVENT_KIND_EXPIRED;
  return record.reason == DeleteReason::kEvicted ? v1::EVENT_KIND_EVICTED : v1::EVENT_KIND_DELETED;
}

// A command may log one write as many records.
bool Continues(const v1::Event& event, const LogSkimmer::Outline& record, uint64_t sequence) {
  const v1::EventKind kind = KindOf(record);
  return record.joins_previous && event.position().sequence() + 1 == sequence &&
         event.kind() == v1::EVENT_KIND_WRITTEN && event.key() == record.key &&
         (kind == v1::EVENT_KIND_WRITTEN || kind == v1::EVENT_KIND_DEADLINE_CHANGED);
}

absl::Status Loading() { return absl::UnavailableError("LOADING the node is loading its data"); }

}  // namespace

absl::Status ChangeFeed::Begin(v1::WatchResponse& response) {
  if (request_.prefix().size() > LogSkimmer::kMaxKeyBytes) {
    return absl::InvalidArgumentError(absl::StrCat("the prefix has ", request_.prefix().size(),
                                                   " bytes, and the limit is 64 KiB"));
  }
  if (applier_.loading() || !journal_.whole()) return Loading();
  LAPSE_RETURN_IF_ERROR(journal_.KeepBacklog());
  position_ = request_.after().ByteSizeLong() > 0
                  ? request_.after()
                  : journal_.lineage().AuthorOf(applier_.applied_sequence());
  LAPSE_RETURN_IF_ERROR(Place());
  SetHeader(response);
  return absl::OkStatus();
}

absl::Status ChangeFeed::Place() {
  const Lineage& lineage = journal_.lineage();
  lineage_version_ = lineage.version();
  history_ = lineage.history();
  if (!LiesOn(history_, position_) || position_.sequence() > applier_.applied_sequence()) {
    // Only a replica that has heard from its primary knows where an epoch ended.
    const bool past_its_epoch = lineage.FitOf(position_) == Lineage::Fit::kPastItsEpoch;
    if (applier_.following() && !(past_its_epoch && applier_.lag().fresh_as_of())) {
      return absl::UnavailableError("BEHIND the replica has not reached " + FormatToken(position_));
    }
    return absl::DataLossError(
        absl::StrCat("LOST position ", FormatToken(position_),
                     " is not in the primary's history: read the keys anew, and watch from now"));
  }
  if (position_.sequence() < journal_.log().files().start().sequence) return Trimmed();
  skimmer_.emplace(journal_.log().files(), position_.sequence());
  return absl::OkStatus();
}

absl::StatusOr<bool> ChangeFeed::Next(v1::WatchResponse& response) {
  response.Clear();
  if (applier_.loading()) return Loading();
  if (journal_.lineage().version() != lineage_version_) {
    LAPSE_RETURN_IF_ERROR(Place());
  }
  LAPSE_CHECK(skimmer_.has_value());
  const uint64_t end_sequence = ShowableSequence();
  const absl::Status filled = Fill(*skimmer_, end_sequence, response);
  skimmer_->Rest();
  // Checked afterwards, so that nothing of a new history goes out under the old one.
  if (applier_.loading()) return Loading();
  const bool outdated = journal_.lineage().version() != lineage_version_;
  if (outdated) {
    response.Clear();
  } else if (!filled.ok()) {
    return absl::IsOutOfRange(filled) ? Trimmed() : filled;
  } else if (skimmer_->sequence() > position_.sequence()) {
    position_ = AuthorIn(history_, skimmer_->sequence());
  }
  SetHeader(response);
  return outdated || position_.sequence() < end_sequence;
}

uint64_t ChangeFeed::ShowableSequence() {
  if (applier_.following()) return applier_.applied_sequence();
  const uint64_t committed = journal_.log().committed().sequence;
  const InSyncSet& in_sync = journal_.in_sync();
  const uint64_t received = in_sync.synchronous() ? in_sync.received_sequence() : committed;
  if (received < committed) wakeup_.Notify();  // A receipt wakes no watcher.
  return std::min(received, committed);
}

absl::Status ChangeFeed::Fill(LogSkimmer& skimmer, uint64_t end_sequence,
                              v1::WatchResponse& response) const {
  const uint64_t enough_sequence = skimmer.sequence() + kRecordsPerResponse;
  size_t bytes = 0;
  for (v1::Event* event = nullptr; skimmer.sequence() < end_sequence; skimmer.Take()) {
    LAPSE_ASSIGN_OR_RETURN(const LogSkimmer::Outline* record, skimmer.Peek());
    const uint64_t sequence = skimmer.sequence() + 1;
    const bool concerns = Concerns(*record);
    if (!concerns || event == nullptr || !Continues(*event, *record, sequence)) {
      if (bytes >= kResponseBytes || sequence > enough_sequence) break;
      if (!concerns) continue;
      event = response.add_events();
      event->set_kind(KindOf(*record));
      event->set_key(record->key);
      event->set_key_truncated(record->key_truncated);
      event->set_logged_at_unix_ms(record->logged_at_unix_ms);
      bytes += kBytesPerEvent + record->key.size();
    }
    if (record->deadline_ms != kNoDeadline || KindOf(*record) == v1::EVENT_KIND_DEADLINE_CHANGED) {
      event->set_deadline_unix_ms(record->deadline_ms);
    }
    *event->mutable_position() = AuthorIn(history_, sequence);
  }
  return absl::OkStatus();
}

bool ChangeFeed::Concerns(const LogSkimmer::Outline& record) const {
  const EffectRow::Target target = RowOf(record.effect).target;
  if (target == EffectRow::kAllDatabases) return true;
  if (target == EffectRow::kTwoDatabases && record.offset == request_.database()) return true;
  if (record.database != request_.database()) return false;
  return target >= EffectRow::kDatabase || record.key.starts_with(request_.prefix());
}

void ChangeFeed::SetHeader(v1::WatchResponse& response) const {
  response.mutable_header()->set_role(applier_.following() ? v1::ROLE_REPLICA : v1::ROLE_PRIMARY);
  *response.mutable_header()->mutable_position() = position_;
}

absl::Status ChangeFeed::Trimmed() const {
  return absl::OutOfRangeError(
      absl::StrCat("TRIMMED the changes after ", FormatToken(position_),
                   " have left the log, whose length repl-backlog-size sets: read the keys anew, "
                   "and watch from now"));
}

}  // namespace lapse
