#include "replication/stream/change_feed.h"

#include <algorithm>
#include <functional>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "common/excess.h"
#include "replication/format/history.h"

namespace lapse {
namespace {

using Watch = ChangeFeed::Watch;

constexpr size_t kResponseBytes = size_t{64} << 10;
// Once half of the memory for events is taken.
constexpr size_t kSmallResponseBytes = size_t{1} << 10;
// With any event, a string of small events grows by less than this.
constexpr size_t kLargestGrowthBytes = 2 * LogSkimmer::kMaxKeyBytes;
// What passing a record counts as having read, like a subscriber's message.
constexpr size_t kRecordReadBytes = 160;
constexpr absl::Duration kHeartbeat = absl::Milliseconds(500);
constexpr absl::Duration kStallTime = absl::Seconds(2);

// Stops once `visit` returns false, and then returns false.
template <typename Visitor>
bool VisitConcerned(const PrefixIndex<Watch>& index, const LogSkimmer::Outline& record,
                    Visitor visit) {
  const EffectRow::Target target = RowOf(record.effect).target;
  if (target < EffectRow::kDatabase) return index.VisitMatches(record.database, record.key, visit);
  if (target == EffectRow::kAllDatabases) return index.VisitAll(visit);
  const bool has_second = target == EffectRow::kTwoDatabases && record.offset != record.database;
  return index.VisitDatabase(record.database, visit) &&
         (!has_second || index.VisitDatabase(record.offset, visit));
}

bool ConcernsAny(const PrefixIndex<Watch>& index, const LogEvent& event) {
  return !VisitConcerned(index, event.record, [](const Watch&) { return false; });
}

size_t HeapBytes(const std::string& text) { return text.empty() ? 0 : text.capacity(); }

absl::Status Loading() { return absl::UnavailableError("LOADING the node is loading its data"); }

absl::Status Trimmed(const v1::Position& position) {
  return absl::OutOfRangeError(
      absl::StrCat("TRIMMED the changes after ", FormatToken(position),
                   " have left the log, whose length repl-backlog-size sets: read the keys anew, "
                   "and watch from now"));
}

}  // namespace

ChangeFeed::ChangeFeed(Journal& journal, const Applier& applier, Backpressure& backpressure,
                       const Clock& clock, const Limits& limits)
    : journal_(journal),
      applier_(applier),
      backpressure_(backpressure),
      clock_(clock),
      limits_(limits) {}

absl::Status ChangeFeed::Add(Watch& watch, const v1::WatchRequest& request,
                             std::string& first_response) {
  LAPSE_RETURN_IF_ERROR(CheckRoomFor(request));
  if (applier_.loading() || !journal_.whole()) return Loading();
  if (empty() || Outdated()) Restart();
  // Only once, since it may wait for the disk, and all watches with it.
  if (!keeps_backlog_) LAPSE_RETURN_IF_ERROR(journal_.KeepBacklog());
  // A log that kept nothing until now begins here.
  if (!std::exchange(keeps_backlog_, true)) RestartHead();
  const bool from_now = request.after().ByteSizeLong() == 0;
  const v1::Position position =
      from_now ? AuthorIn(history_, applier_.applied_sequence()) : request.after();
  const absl::Status placed = Check(position);
  if (Outdated()) return applier_.loading() ? Loading() : Add(watch, request, first_response);
  LAPSE_RETURN_IF_ERROR(placed);

  watch.id_ = ++last_id_;
  watch.database_ = request.database();
  watch.prefix_ = request.prefix();
  watch.named_ = position;
  watch.named_.DiscardUnknownFields();
  watch.place_ = {position.sequence()};
  watch.removal_bytes_ = removal_bytes_;
  watch.pace_.emplace(backpressure_);
  watches_.insert(&watch);
  KeepUnread();
  watch_bytes_ += limits_.overhead_bytes + watch.prefix_.size();
  Enlist(watch);
  first_response = *TakeResponse(watch);
  return absl::OkStatus();
}

absl::Status ChangeFeed::CheckRoomFor(const v1::WatchRequest& request) const {
  const size_t bytes = request.prefix().size();
  if (bytes > LogSkimmer::kMaxKeyBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("the prefix has ", bytes, " bytes, and the limit is 64 KiB"));
  }
  if (watch_bytes_ + limits_.overhead_bytes + bytes <= limits_.watch_bytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the node's ", watches_.size(), " watches and their prefixes fill the ",
      limits_.watch_bytes >> 20, " MiB that they may take: end some, or use another node"));
}

void ChangeFeed::Remove(Watch& watch) {
  Fail(watch, absl::CancelledError());
  event_bytes_ -= std::exchange(watch.sending_bytes_, 0);
  watch_bytes_ -= limits_.overhead_bytes + watch.prefix_.size();
  watches_.erase(&watch);
  if (empty()) keeper_.reset();
  ready_.erase(&watch);
  if (empty()) head_pace_.Update(false);
}

void ChangeFeed::Restart() {
  for (Watch* watch : watches_) {
    MakeIdle(*watch);
    watch->named_ = PositionOf(*watch);
    watch->place_ = {watch->place_.sequence};
  }
  lineage_version_ = journal_.lineage().version();
  history_ = journal_.lineage().history();
  keeps_backlog_ = false;
  head_ = {applier_.applied_sequence()};
  showable_sequence_ = 0;
  for (Watch* watch : watches_) {
    if (const absl::Status placed = Check(watch->named_); !placed.ok()) Fail(*watch, placed);
    Enlist(*watch);
  }
}

// The watches that followed it catch up, and so learn whether they have missed anything.
void ChangeFeed::RestartHead() {
  for (Watch* watch : watches_) MakeIdle(*watch);
  head_ = {applier_.applied_sequence()};
  for (Watch* watch : watches_) Enlist(*watch);
}

absl::Status ChangeFeed::Check(const v1::Position& position) const {
  if (!LiesOn(history_, position) || position.sequence() > applier_.applied_sequence()) {
    // Only a replica that has heard from its primary knows where an epoch ended.
    const bool past_its_epoch = journal_.lineage().FitOf(position) == Lineage::Fit::kPastItsEpoch;
    if (applier_.following() && !(past_its_epoch && applier_.lag().fresh_as_of())) {
      return absl::UnavailableError("BEHIND the replica has not reached " + FormatToken(position));
    }
    return absl::DataLossError(
        absl::StrCat("LOST position ", FormatToken(position),
                     " is not in the primary's history: read the keys anew, and watch from now"));
  }
  const bool trimmed = position.sequence() < journal_.log().files().start().sequence;
  return trimmed ? Trimmed(position) : absl::OkStatus();
}

uint64_t ChangeFeed::ShowableSequence() const {
  if (applier_.following()) return applier_.applied_sequence();
  const uint64_t committed = journal_.log().committed().sequence;
  const InSyncSet& in_sync = journal_.in_sync();
  return in_sync.synchronous() ? std::min(in_sync.received_sequence(), committed) : committed;
}

bool ChangeFeed::Outdated() const {
  return applier_.loading() || journal_.lineage().version() != lineage_version_;
}

bool ChangeFeed::Read() {
  if (applier_.loading()) {
    FailAll(Loading());
    showable_sequence_ = 0;
    return false;
  }
  if (empty()) return false;
  if (Outdated()) Restart();
  showable_sequence_ = ShowableSequence();
  const bool found_more = ReadHead();
  if (CanCatchUp()) CatchUp();
  return found_more;
}

bool ChangeFeed::behind() const {
  return !empty() && (head_.sequence < showable_sequence_ || CanCatchUp());
}

// A mass removal can fill the backlog before this thread has had a turn in which to slow it down.
void ChangeFeed::KeepUnread() {
  if (empty() || (keeper_ && backpressure_.Holds())) return;
  if (!keeper_) keeper_.emplace(journal_.log().files());
  keeper_->NoteProgress(Excess(head_.byte, 2 * BehindAtBytes()), clock_.Monotonic());
}

bool ChangeFeed::ReadHead() {
  KeepUnread();
  if (head_.sequence >= showable_sequence_) {
    head_pace_.Update(false);
    return false;
  }
  const LogStretch stretch =
      ReadStretch(journal_.log().files(), head_, showable_sequence_,
                  [this](const LogEvent& event) { return ConcernsAny(live_, event); });
  if (Outdated()) return true;
  Deliver(stretch, live_);
  const uint64_t records = stretch.end.sequence - std::exchange(head_, stretch.end).sequence;
  records_read_ += records;
  removal_bytes_ += stretch.removal_bytes;
  const auto unread_bytes = static_cast<int64_t>(applier_.sendable_end().byte - head_.byte);
  head_pace_.Update(stretch.removal_bytes > 0 && unread_bytes > BehindAtBytes(),
                    records * kRecordReadBytes);
  if (removal_bytes_ - paced_removal_bytes_ > BehindAtBytes() / 8) {
    paced_removal_bytes_ = removal_bytes_;
    for (Watch* watch : watches_) UpdatePace(*watch, 0);
  }
  if (!stretch.status.ok()) RestartHead();
  return true;
}

bool ChangeFeed::CanCatchUp() const {
  return !waiting_.empty() && event_bytes_ + kLargestGrowthBytes <= limits_.event_bytes &&
         waiting_.begin()->first.first < std::min(head_.sequence, showable_sequence_);
}

// The oldest gets more turns, so it overtakes the others and they join it. Thus many watches that
// begin at different positions read the log about twice in all.
void ChangeFeed::CatchUp() {
  const uint64_t end_sequence = std::min(head_.sequence, showable_sequence_);
  const bool oldest = std::exchange(oldest_goes_next_, !oldest_goes_next_);
  auto next = waiting_.lower_bound({oldest ? 0 : next_turn_sequence_, 0});
  if (next == waiting_.end() || next->first.first >= end_sequence) next = waiting_.begin();
  const LogSkimmer::Place from = next->second->place_;

  struct Lagging {
    Watch* watch;
    uint64_t sequence;
    int64_t removal_bytes_before;
  };
  std::vector<Lagging> members;
  Index index;
  const auto admit_before = [&](uint64_t sequence, int64_t removal_bytes) {
    for (; next != waiting_.end() && next->first.first < sequence; ++next) {
      members.push_back({next->second, next->first.first, removal_bytes});
      index.Add(*next->second);
    }
  };
  admit_before(from.sequence + 1, 0);
  const LogStretch stretch =
      ReadStretch(journal_.log().files(), from, end_sequence, [&](const LogEvent& event) {
        admit_before(event.sequence, event.removal_bytes_before);
        return ConcernsAny(index, event);
      });
  if (Outdated()) return;
  records_read_ += stretch.end.sequence - from.sequence;
  if (!oldest) next_turn_sequence_ = stretch.end.sequence + 1;

  for (const Lagging& member : members) {
    MakeIdle(*member.watch);
    member.watch->removal_bytes_ -= member.removal_bytes_before;
  }
  Deliver(stretch, index);
  index.VisitAll([&](Watch& watch) {
    watch.place_ = stretch.end;
    watch.removal_bytes_ += stretch.removal_bytes;
    if (!stretch.status.ok()) {
      Fail(watch, absl::IsOutOfRange(stretch.status) ? Trimmed(PositionOf(watch)) : stretch.status);
    }
    Enlist(watch);
    return true;
  });
  for (const auto& [watch, sequence, removal_bytes_before] : members) {
    // One that began in the past reads removals that the head never counted.
    watch->removal_bytes_ = std::min(watch->removal_bytes_, removal_bytes_);
    UpdatePace(*watch, (watch->place_.sequence - sequence) * kRecordReadBytes);
  }
}

void ChangeFeed::Deliver(const LogStretch& stretch, Index& index) {
  std::vector<Watch*> full;
  for (const LogEvent& event : stretch.events) {
    const std::string encoded = EncodeEvent(event, history_);
    VisitConcerned(index, event.record, [&](Watch& watch) {
      if (event.sequence <= watch.place_.sequence) return true;
      if (!HasRoom(watch, encoded.size())) {
        full.push_back(&watch);
        return true;
      }
      if (watch.events_.empty()) MarkReady(watch);
      event_bytes_ -= HeapBytes(watch.events_);
      event_bytes_ += HeapBytes(watch.events_.append(encoded));
      return true;
    });
    for (Watch* watch : full) {
      index.Remove(*watch);
      // The head has yet to move, or to count this stretch's removals.
      MakeIdle(*watch);
      if (event.from.sequence >= watch->place_.sequence) watch->place_ = event.from;
      watch->removal_bytes_ += event.removal_bytes_before;
      if (watch->events_.empty()) MakeWait(*watch);
    }
    full.clear();
  }
}

bool ChangeFeed::HasRoom(const Watch& watch, size_t bytes) const {
  const std::string& events = watch.events_;
  const bool plenty = event_bytes_ < limits_.event_bytes / 2;
  if (!events.empty() && events.size() + bytes > (plenty ? kResponseBytes : kSmallResponseBytes)) {
    return false;
  }
  // A string grows to twice its size at least.
  return event_bytes_ + std::max(bytes, events.capacity()) <= limits_.event_bytes;
}

void ChangeFeed::UpdatePace(Watch& watch, size_t read_bytes) {
  const bool in_the_log = watch.state_ != Watch::State::kLive && watch.error_.ok();
  watch.pace_->Update(in_the_log && removal_bytes_ - watch.removal_bytes_ > BehindAtBytes(),
                      read_bytes);
}

int64_t ChangeFeed::BehindAtBytes() const {
  return static_cast<int64_t>(journal_.log().backlog_bytes() / 4);
}

void ChangeFeed::Enlist(Watch& watch) {
  if (!watch.error_.ok()) return;
  if (watch.place_.sequence < head_.sequence) return MakeWait(watch);
  watch.state_ = Watch::State::kLive;
  live_.Add(watch);
  UpdatePace(watch, 0);
}

void ChangeFeed::MakeWait(Watch& watch) {
  watch.state_ = Watch::State::kWaiting;
  waiting_.emplace(std::pair(watch.place_.sequence, watch.id_), &watch);
}

void ChangeFeed::MakeIdle(Watch& watch) {
  const Watch::State state = std::exchange(watch.state_, Watch::State::kIdle);
  if (state == Watch::State::kWaiting) waiting_.erase({watch.place_.sequence, watch.id_});
  if (state != Watch::State::kLive) return;
  live_.Remove(watch);
  if (head_.sequence >= watch.place_.sequence) watch.place_ = head_;
  watch.removal_bytes_ = removal_bytes_;
}

void ChangeFeed::MarkReady(Watch& watch) {
  if (watch.sending_bytes_ == 0) ready_.insert(&watch);
}

void ChangeFeed::Fail(Watch& watch, const absl::Status& error) {
  if (!watch.error_.ok()) return;
  watch.error_ = error;
  MakeIdle(watch);
  TakeEvents(watch);
  UpdatePace(watch, 0);
  MarkReady(watch);
}

void ChangeFeed::FailAll(const absl::Status& error) {
  for (Watch* watch : watches_) Fail(*watch, error);
}

std::vector<Watch*> ChangeFeed::TakeReady() {
  const auto ready = std::exchange(ready_, {});
  return {ready.begin(), ready.end()};
}

std::string ChangeFeed::TakeEvents(Watch& watch) {
  event_bytes_ -= HeapBytes(watch.events_);
  std::string events;
  events.swap(watch.events_);
  return events;
}

absl::StatusOr<std::string> ChangeFeed::TakeResponse(Watch& watch) {
  LAPSE_RETURN_IF_ERROR(watch.error_);
  v1::WatchResponse response;
  response.mutable_header()->set_role(applier_.following() ? v1::ROLE_REPLICA : v1::ROLE_PRIMARY);
  *response.mutable_header()->mutable_position() = PositionOf(watch);
  std::string bytes = absl::StrCat(response.SerializeAsString(), TakeEvents(watch));
  event_bytes_ += watch.sending_bytes_ = bytes.size();
  watch.responded_at_ = clock_.Monotonic();
  if (watch.state_ == Watch::State::kIdle) Enlist(watch);
  return bytes;
}

void ChangeFeed::OnSent(Watch& watch) {
  event_bytes_ -= std::exchange(watch.sending_bytes_, 0);
  if (!watch.events_.empty() || !watch.error_.ok()) MarkReady(watch);
}

v1::Position ChangeFeed::PositionOf(const Watch& watch) const {
  const bool live = watch.state_ == Watch::State::kLive;
  const uint64_t sequence = std::max(watch.place_.sequence, live ? head_.sequence : 0);
  return sequence > watch.named_.sequence() ? AuthorIn(history_, sequence) : watch.named_;
}

std::vector<Watch*> ChangeFeed::Maintain() {
  const absl::Duration now = clock_.Monotonic();
  for (Watch* watch : watches_) {
    if (now >= watch->responded_at_ + kHeartbeat) MarkReady(*watch);
  }
  return event_bytes_ > limits_.event_bytes / 4 * 3 ? DropStalled(now) : std::vector<Watch*>();
}

std::vector<Watch*> ChangeFeed::DropStalled(absl::Duration now) {
  const auto held_by = [](const Watch* watch) {
    return watch->sending_bytes_ + HeapBytes(watch->events_);
  };
  std::vector<Watch*> stalled;
  size_t kept_bytes = event_bytes_;
  for (Watch* watch : watches_) {
    if (watch->dropped_) {
      kept_bytes -= held_by(watch);
    } else if (watch->sending_bytes_ > 0 && now >= watch->responded_at_ + kStallTime) {
      stalled.push_back(watch);
    }
  }
  std::ranges::sort(stalled, std::greater(), held_by);
  size_t count = 0;
  for (; count < stalled.size() && kept_bytes > limits_.event_bytes / 4; ++count) {
    kept_bytes -= held_by(stalled[count]);
    stalled[count]->dropped_ = true;
    Fail(*stalled[count], absl::CancelledError());
  }
  stalled.resize(count);
  return stalled;
}

}  // namespace lapse
