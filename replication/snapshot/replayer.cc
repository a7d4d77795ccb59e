#include "replication/snapshot/replayer.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "storage/keyspace/replay.h"

namespace lapse {
namespace {

constexpr size_t kReplayReadBytes = size_t{128} << 10;

}  // namespace

void Replayer::Seek(LogPlace place) {
  applied_sequence_ = place.sequence;
  applied_frames_ = place;
  read_byte_ = place.byte;
  input_.Clear();
  records_.clear();
  next_record_ = 0;
  lookahead_.Clear();
}

void Replayer::StartAt(LogPlace place) {
  Seek(place);
  loading_ = false;
}

void Replayer::StartLoadingAt(LogPlace place) {
  loading_ = true;
  loaded_.Clear();
  Seek(place);
}

absl::StatusOr<size_t> Replayer::ApplyLog(uint64_t through, size_t max_groups,
                                          const Visitor& visit) {
  lacks_memory_ = false;
  absl::StatusOr<size_t> groups = ApplyGroups(through, max_groups, visit);
  if (!groups.ok()) {
    if (!lacks_memory_) loading_ = true;
    lookahead_.Clear();
  }
  return groups;
}

absl::StatusOr<size_t> Replayer::ApplyGroups(uint64_t through, size_t max_groups,
                                             const Visitor& visit) {
  size_t groups = 0;
  for (; groups < max_groups && applied_sequence() < through; ++groups) {
    if (next_record_ == records_.size()) {
      LAPSE_ASSIGN_OR_RETURN(const bool more, ReadFrame());
      if (!more) break;
    }
    const std::span<const Record> rest = std::span(records_).subspan(next_record_);
    size_t count = 1;
    const bool is_split = dropper_ != nullptr && rest[0].joins_previous;
    while (!is_split && count < rest.size() && rest[count].joins_previous) ++count;
    if (dropper_ != nullptr && !is_split && rest[0].change.effect != Effect::kDelete) {
      LAPSE_RETURN_IF_ERROR(dropper_->KeepNearLimit());
    }
    if (!HasAmpleRoomFor(rest.first(count))) [[unlikely]] {
      if (dropper_ != nullptr) count = 1;
      LAPSE_RETURN_IF_ERROR(MakeRoomFor(rest.first(count)));
    }
    const uint64_t first_sequence = applied_sequence() + 1;
    LAPSE_ASSIGN_OR_RETURN(const bool applied, ApplyGroup(rest.first(count), TakeKey(rest)));
    if (!applied) {
      lookahead_.Clear();
      break;
    }
    for (size_t i = 1; i < count && lookahead_.keys_left() > 0; ++i) lookahead_.Take();
    next_record_ += count;
    if (count == rest.size()) applied_frames_ = {read_byte_ - input_.size(), applied_sequence()};
    for (size_t i = 0; visit && i < count; ++i) visit(first_sequence + i, rest[i].change);
  }
  if (next_record_ == records_.size()) input_.Trim(4 * kReplayReadBytes);
  return groups;
}

bool Replayer::HasAmpleRoomFor(std::span<const Record> records) {
  size_t bytes = 0;
  size_t most_bytes = 0;
  for (const Record& record : records) {
    bytes += record.change.key.size() + record.change.value.size();
    most_bytes += MostGrowthOf(record.change);
  }
  trimmer_.BeforeGrowth(bytes);
  return store_.HasCapacityFor(most_bytes + bytes + trimmer_.excess_bytes());
}

absl::Status Replayer::MakeRoomFor(std::span<const Record> records) {
  size_t bytes = 0;
  for (const Record& record : records) {
    const Change& change = record.change;
    if (!change.has_key() || change.database >= store_.databases()) continue;
    Transaction transaction(accessor_, KeyList{{&change.key, 1}});
    const Item item = transaction.Find(change.database, change.key, Lookup::kPeek);
    // The record is in memory too.
    if (const size_t growth = GrowthOf(change, item)) bytes += growth + change.value.size();
  }
  const auto fits = [&] { return store_.HasCapacityFor(bytes + trimmer_.excess_bytes()); };
  if (bytes == 0 || fits()) return absl::OkStatus();
  trimmer_.Trim(bytes);
  if (fits()) return absl::OkStatus();
  if (dropper_ != nullptr) {
    LAPSE_ASSIGN_OR_RETURN(const bool made, dropper_->MakeRoom(bytes + trimmer_.excess_bytes()));
    if (made) return absl::OkStatus();
  }
  lacks_memory_ = true;
  return absl::ResourceExhaustedError("the data does not fit in memory");
}

inline bool Replayer::Apply(Transaction& transaction, const Change& change) {
  return dropper_ == nullptr ? ApplyChange(transaction, change)
                             : dropper_->Apply(transaction, change);
}

absl::StatusOr<bool> Replayer::ReadFrame() {
  while (true) {
    LAPSE_ASSIGN_OR_RETURN(const std::optional<Frame> frame, TakeFrame(input_));
    if (frame) {
      next_record_ = 0;
      LAPSE_RETURN_IF_ERROR(DecodeBatch(frame->payload(), records_));
      if (records_.empty() || records_.size() != frame->header.records) {
        return absl::DataLossError("a frame does not hold as many records as it says");
      }
      return true;
    }
    const size_t count = std::min<uint64_t>(kReplayReadBytes, files_.end().byte - read_byte_);
    if (count == 0) return false;
    LAPSE_RETURN_IF_ERROR(files_.Read(read_byte_, {input_.Room(count), count}));
    input_.Commit(count);
    read_byte_ += count;
  }
}

const HashedKey& Replayer::TakeKey(std::span<const Record> rest) {
  if (lookahead_.keys_left() == 0) {
    lookahead_.Clear();
    for (const Record& record : rest.first(std::min(rest.size(), Lookahead::kCapacity))) {
      lookahead_.Add(record.change.database, record.change.key, true);
    }
    lookahead_.LoadEntries();
  }
  return lookahead_.Take();
}

inline Transaction Replayer::Lock(std::span<const Record> group, const HashedKey& first_key) {
  const Change& first = group[0].change;
  if (group.size() == 1 && first.has_key() && !first.has_source()) return {accessor_, first_key};
  keys_.clear();
  for (const Record& record : group) {
    if (!record.change.has_key()) return {accessor_, kAllStripes};
    keys_.push_back(record.change.key);
    if (record.change.has_source()) keys_.push_back(record.change.source_key());
  }
  return {accessor_, KeyList{keys_}};
}

// A value that the group renames or copies may be edited under its new name.
inline bool Replayer::EditsPinned(Transaction& transaction, std::span<const Record> group) const {
  const auto is_pinned = [&](uint32_t database, std::string_view key) {
    return database < store_.databases() && transaction.Find(database, key, Lookup::kPeek).pinned();
  };
  bool copies_pinned = false;
  for (const Record& record : group) {
    const Change& change = record.change;
    if (change.edits_in_place()) {
      if (copies_pinned || is_pinned(change.database, change.key)) return true;
    } else if (change.has_source() && is_pinned(change.source_database(), change.source_key())) {
      copies_pinned = true;
    }
  }
  return false;
}

inline absl::StatusOr<bool> Replayer::ApplyGroup(std::span<const Record> group,
                                                 const HashedKey& first_key) {
  Transaction transaction = Lock(group, first_key);
  if (waits_for_pins_ && (store_.pins_keep_too_much() || EditsPinned(transaction, group))) {
    return false;
  }
  accessor_.set_announces(announces_ && !loading());
  for (const Record& record : group) {
    const bool fits = loading() ? ApplyWhileLoading(transaction, record.change)
                                : Apply(transaction, record.change);
    if (!fits) {
      loading_ = true;  // Before the stripes are released, so that no one sees half a group.
      return ApplyError(record.change);
    }
  }
  applied_sequence_.store(applied_sequence() + group.size(), std::memory_order_release);
  return true;
}

absl::Status Replayer::ApplyChunk(const Frame& frame) {
  lacks_memory_ = false;
  const FrameHeader& header = frame.header;
  const bool is_chunk = header.kind == FrameKind::kChunkPart || header.kind == FrameKind::kChunkEnd;
  if (!is_chunk || !loading() || header.detail < loaded_.next_hash()) {
    return absl::DataLossError("a snapshot's frames are out of order");
  }
  LAPSE_RETURN_IF_ERROR(ApplyLog(header.sequence, SIZE_MAX).status());
  if (applied_sequence() != header.sequence) {
    return absl::DataLossError(absl::StrCat("the snapshot needs the log up to record ",
                                            header.sequence, ", but it has ", applied_sequence()));
  }
  LAPSE_RETURN_IF_ERROR(DecodeBatch(frame.payload(), chunk_records_));
  if (dropper_ != nullptr) {
    LAPSE_RETURN_IF_ERROR(dropper_->KeepNearLimit());
  }
  if (!HasAmpleRoomFor(chunk_records_)) {
    LAPSE_RETURN_IF_ERROR(MakeRoomFor(chunk_records_));
  }
  accessor_.set_announces(false);
  Transaction transaction(accessor_, kAllStripes);
  const bool awaits_late_keys = loaded_.CountLate() > 0;
  for (const Record& record : chunk_records_) {
    const Change& change = record.change;
    if (!change.has_key() || !Apply(transaction, change)) return ApplyError(change);
    if (awaits_late_keys) loaded_.Follow(change, store_.hasher()(change.key));
  }
  if (header.kind != FrameKind::kChunkEnd) return absl::OkStatus();
  const bool is_last = header.detail == UINT64_MAX;
  if (is_last && loaded_.CountLate() > 0) {
    return absl::DataLossError("the snapshot lacks a key that was renamed or copied meanwhile");
  }
  loaded_.ExtendThrough(header.detail);
  loading_ = !is_last;
  return absl::OkStatus();
}

// A later frame already holds the effect of a record whose key is not yet in.
bool Replayer::ApplyWhileLoading(Transaction& transaction, const Change& change) {
  if (!change.has_key()) {
    loaded_.Follow(change, 0);
    return Apply(transaction, change);
  }
  const uint64_t hash = store_.hasher()(change.key);
  if (hash >= loaded_.next_hash()) return true;
  if (change.highest_database() >= store_.databases()) return false;
  const bool was_in = loaded_.Covers(change.database, change.key, hash);
  loaded_.Follow(change, hash);
  if (loaded_.Covers(change.database, change.key, hash)) {
    return (!was_in && change.effect == Effect::kDelete) || Apply(transaction, change);
  }
  if (dropper_ != nullptr) dropper_->Forget(change.database, change.key);
  // The key is late, and what it held before is of no more use.
  if (Item old = transaction.Find(change.database, change.key, Lookup::kPeek)) {
    transaction.Erase(old);
  }
  return true;
}

absl::Status Replayer::ApplyError(const Change& change) const {
  if (const uint64_t database = change.highest_database(); database >= store_.databases()) {
    return absl::FailedPreconditionError(absl::StrCat("the data uses database ", database,
                                                      ", but 'databases' is ", store_.databases()));
  }
  return absl::DataLossError(absl::StrCat("a record after sequence ", applied_sequence(),
                                          " does not fit the data: ", Describe(change)));
}

}  // namespace lapse
