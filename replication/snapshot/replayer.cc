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
  next_chunk_hash_ = 0;
  Seek(place);
}

absl::StatusOr<size_t> Replayer::ApplyLog(uint64_t through, size_t max_groups,
                                          const Visitor& visit) {
  absl::StatusOr<size_t> groups = ApplyGroups(through, max_groups, visit);
  if (!groups.ok()) {
    loading_ = true;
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
    while (count < rest.size() && rest[count].joins_previous) ++count;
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
  if (group.size() == 1 && group[0].change.has_key()) return {accessor_, first_key};
  keys_.clear();
  for (const Record& record : group) {
    if (!record.change.has_key()) return {accessor_, kAllStripes};
    keys_.push_back(record.change.key);
  }
  return {accessor_, KeyList{keys_}};
}

inline absl::StatusOr<bool> Replayer::ApplyGroup(std::span<const Record> group,
                                                 const HashedKey& first_key) {
  Transaction transaction = Lock(group, first_key);
  const auto edits_pinned = [&](const Record& record) {
    const Change& change = record.change;
    return change.edits_in_place() && change.database < store_.databases() &&
           transaction.Find(change.database, change.key, Lookup::kPeek).pinned();
  };
  if (waits_for_pins_ && std::ranges::any_of(group, edits_pinned)) return false;
  accessor_.set_announces(announces_ && !loading());
  for (const Record& record : group) {
    if (IsLoaded(record.change) && !ApplyChange(transaction, record.change)) {
      loading_ = true;  // Before the stripes are released, so that no one sees half a group.
      return ApplyError(record.change);
    }
  }
  applied_sequence_.store(applied_sequence() + group.size(), std::memory_order_release);
  return true;
}

absl::Status Replayer::ApplyChunk(const Frame& frame) {
  const FrameHeader& header = frame.header;
  const bool is_chunk = header.kind == FrameKind::kChunkPart || header.kind == FrameKind::kChunkEnd;
  if (!is_chunk || !loading() || header.detail < next_chunk_hash_) {
    return absl::DataLossError("a snapshot's frames are out of order");
  }
  LAPSE_RETURN_IF_ERROR(ApplyLog(header.sequence, SIZE_MAX).status());
  if (applied_sequence() != header.sequence) {
    return absl::DataLossError(absl::StrCat("the snapshot needs the log up to record ",
                                            header.sequence, ", but it has ", applied_sequence()));
  }
  LAPSE_RETURN_IF_ERROR(DecodeBatch(frame.payload(), chunk_records_));
  accessor_.set_announces(false);
  Transaction transaction(accessor_, kAllStripes);
  for (const Record& record : chunk_records_) {
    const Change& change = record.change;
    if (!change.has_key() || !ApplyChange(transaction, change)) return ApplyError(change);
  }
  if (header.kind == FrameKind::kChunkEnd) {
    next_chunk_hash_ = header.detail + 1;
    loading_ = header.detail != UINT64_MAX;
  }
  return absl::OkStatus();
}

// A later chunk already holds the effect of a record whose key is not yet in.
bool Replayer::IsLoaded(const Change& change) const {
  return !loading() || !change.has_key() || store_.hasher()(change.key) < next_chunk_hash_;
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
