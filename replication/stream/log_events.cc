#include "replication/stream/log_events.h"

#include <algorithm>
#include <utility>

#include "common/check.h"
#include "lapse/v1/watch.pb.h"
#include "replication/format/history.h"

namespace lapse {
namespace {

// A stretch ends with the event that passes one of these.
constexpr uint64_t kStretchRecords = 4096;
constexpr uint64_t kStretchLogBytes = uint64_t{1} << 20;
constexpr size_t kStretchEventBytes = size_t{64} << 10;
constexpr size_t kBytesPerEvent = 64;

v1::EventKind KindOf(const LogSkimmer::Outline& record) {
  const EffectRow::Target target = RowOf(record.effect).target;
  if (target >= EffectRow::kDatabase) return v1::EVENT_KIND_FLUSHED;
  if (target == EffectRow::kKeyDeadline) return v1::EVENT_KIND_DEADLINE_CHANGED;
  if (target != EffectRow::kKeyExistence) return v1::EVENT_KIND_WRITTEN;
  if (record.reason == DeleteReason::kExpired) return v1::EVENT_KIND_EXPIRED;
  return record.reason == DeleteReason::kEvicted ? v1::EVENT_KIND_EVICTED : v1::EVENT_KIND_DELETED;
}

// A command may log one write as many records.
bool Continues(const LogSkimmer::Outline& write, const LogSkimmer::Outline& next) {
  const v1::EventKind kind = KindOf(next);
  return next.joins_previous && next.database == write.database && next.key == write.key &&
         (kind == v1::EVENT_KIND_WRITTEN || kind == v1::EVENT_KIND_DEADLINE_CHANGED);
}

// Reads the next event into `event`, and returns where it ends.
absl::StatusOr<LogSkimmer::Place> ReadEvent(LogSkimmer& skimmer, uint64_t end_sequence,
                                            LogEvent& event) {
  LAPSE_ASSIGN_OR_RETURN(const LogSkimmer::Outline* first, skimmer.Peek());
  event.record = *first;
  while (true) {
    skimmer.Take();
    const LogSkimmer::Place end = skimmer.place();
    event.sequence = end.sequence;
    if (end.sequence == end_sequence || KindOf(event.record) != v1::EVENT_KIND_WRITTEN) return end;
    LAPSE_ASSIGN_OR_RETURN(const LogSkimmer::Outline* next, skimmer.Peek());
    if (!Continues(event.record, *next)) return end;
    if (next->deadline_ms != kNoDeadline || KindOf(*next) == v1::EVENT_KIND_DEADLINE_CHANGED) {
      event.record.deadline_ms = next->deadline_ms;
    }
  }
}

}  // namespace

LogStretch ReadStretch(const LogFiles& files, const LogSkimmer::Place& from, uint64_t end_sequence,
                       absl::FunctionRef<bool(const LogEvent&)> wanted) {
  LogStretch stretch{.end = from};
  LogSkimmer skimmer(files, from);
  LogEvent event;
  uint64_t log_bytes = 0;
  size_t event_bytes = 0;
  while (stretch.end.sequence < std::min(end_sequence, from.sequence + kStretchRecords) &&
         log_bytes < kStretchLogBytes && event_bytes < kStretchEventBytes) {
    const absl::StatusOr<LogSkimmer::Place> end = ReadEvent(skimmer, end_sequence, event);
    if (!end.ok()) {
      stretch.status = end.status();
      break;
    }
    event.from = std::exchange(stretch.end, *end);
    event.removal_bytes_before = stretch.removal_bytes;
    const uint64_t bytes = event.from.found ? end->byte - event.from.byte : 0;
    log_bytes += bytes;
    const v1::EventKind kind = KindOf(event.record);
    if (kind == v1::EVENT_KIND_EXPIRED || kind == v1::EVENT_KIND_EVICTED) {
      stretch.removal_bytes += static_cast<int64_t>(bytes);
    }
    if (!wanted(event)) continue;
    event_bytes += kBytesPerEvent + event.record.key.size();
    stretch.events.push_back(event);
  }
  return stretch;
}

std::string EncodeEvent(const LogEvent& event, const v1::History& history) {
  v1::WatchResponse response;
  v1::Event& encoded = *response.add_events();
  encoded.set_kind(KindOf(event.record));
  encoded.set_key(event.record.key);
  encoded.set_key_truncated(event.record.key_truncated);
  encoded.set_deadline_unix_ms(event.record.deadline_ms);
  encoded.set_logged_at_unix_ms(event.record.logged_at_unix_ms);
  *encoded.mutable_position() = AuthorIn(history, event.sequence);
  return response.SerializeAsString();
}

}  // namespace lapse
