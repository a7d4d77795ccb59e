#include "replication/snapshot/key_dropper.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <string>
#include <utility>

#include "common/check.h"
#include "common/text.h"
#include "replication/format/frame_file.h"
#include "replication/format/record.h"
#include "storage/keyspace/replay.h"
#include "storage/keyspace/walks.h"

namespace lapse {
namespace {

constexpr size_t kBlockBytes = size_t{256} << 10;
constexpr size_t kPersistBits = size_t{1} << 24;
// Of the capacity. It makes the first share free if it can. With less than the second it gives up,
// since it would soon have to go through all keys again.
constexpr size_t kWantedShare = 8;
constexpr size_t kLeastShare = 128;
constexpr uint32_t kFlushed = UINT32_MAX;

// Files that were written under this same limit stay within it, so a restart drops nothing.
size_t WithSlack(size_t bytes) { return bytes + std::max(bytes / 8, size_t{2} << 20); }

}  // namespace

KeyDropper::KeyDropper(Store& store, Disk& disk, Log& log, Bound bound)
    : store_(store),
      disk_(disk),
      log_(log),
      accessor_(Accessor::ForReplay(store)),
      policy_(LockedStripes(store, StripeSet::Of(0)).eviction().policy),
      limit_bytes_(std::min(bound == Bound::kLimit ? store.limit().bytes() : SIZE_MAX,
                            store.limit().capacity())),
      tolerated_bytes_(WithSlack(limit_bytes_)),
      database_ids_(store.databases()),
      next_database_id_(store.databases()) {
  std::iota(database_ids_.begin(), database_ids_.end(), 0);
}

uint64_t KeyDropper::IdOf(uint32_t database, std::string_view key) const {
  return store_.hasher()(key) + database_ids_[database];
}

// The set may be about to double.
size_t KeyDropper::OwnBytes() const {
  return 3 * dropped_collections_.capacity() * (sizeof(uint64_t) + 1);
}

absl::Status KeyDropper::KeepNearLimit() {
  if (store_.used_bytes() <= tolerated_bytes_) return absl::OkStatus();
  LAPSE_RETURN_IF_ERROR(DropDownTo(limit_bytes_));
  tolerated_bytes_ = WithSlack(std::max(limit_bytes_, store_.used_bytes()));
  return absl::OkStatus();
}

absl::StatusOr<bool> KeyDropper::MakeRoom(size_t bytes) {
  if (policy_.order == EvictionPolicy::Order::kNone) return false;
  const size_t capacity = store_.limit().capacity();
  // Apply() drops a larger value instead.
  if (!policy_.volatile_only) bytes = std::min(bytes, capacity / 2);
  const size_t wanted = bytes + OwnBytes() + capacity / kWantedShare;
  LAPSE_RETURN_IF_ERROR(DropDownTo(capacity - std::min(wanted, capacity)));
  return store_.HasCapacityFor(bytes + OwnBytes() + capacity / kLeastShare);
}

absl::Status KeyDropper::DropDownTo(size_t used_bytes) {
  if (policy_.order == EvictionPolicy::Order::kNone) return absl::OkStatus();
  if (!std::exchange(active_, true) && policy_.volatile_only) {
    LAPSE_RETURN_IF_ERROR(FindKeysThatMayPersist());
  }
  for (uint64_t hashes_left = UINT64_MAX; hashes_left > 0 && store_.used_bytes() > used_bytes;) {
    const uint64_t first = next_hash_;
    next_hash_ = DropChunk(first, used_bytes) + 1;
    hashes_left -= std::min(hashes_left, next_hash_ - first);
  }
  store_.reclaimer().Drain();
  return names_error_;
}

uint64_t KeyDropper::DropChunk(uint64_t first_hash, size_t used_bytes) {
  const StripeSet stripe = StripeSet::Of(store_.StripeOf(first_hash));
  std::vector<std::pair<uint32_t, std::string>> keys;
  Transaction transaction(accessor_, stripe);
  const uint64_t last_hash = ChunkEnd(transaction, first_hash);
  ForEachEntry(transaction, {first_hash, last_hash}, [&](uint32_t database, const Entry& entry) {
    if (store_.used_bytes() <= used_bytes || !MayDrop(entry)) return;
    keys.emplace_back(database, entry.key());
    used_bytes += MemoryOf(entry);
  });
  for (const auto& [database, key] : keys) {
    Item item = transaction.Find(database, key, Lookup::kPeek);
    Drop(transaction, database, item, item.type());
  }
  return last_hash;
}

bool KeyDropper::MayDrop(const Entry& entry) const {
  return !policy_.volatile_only ||
         (entry.has_deadline() && !may_persist_[store_.hasher()(entry.key()) % kPersistBits]);
}

// Under a volatile policy, a key may go only if it will still have a deadline at the log's end.
absl::Status KeyDropper::FindKeysThatMayPersist() {
  may_persist_.resize(kPersistBits);
  const auto note = [&](std::string_view key) {
    may_persist_[store_.hasher()(key) % kPersistBits] = true;
  };
  const LogFiles& files = log_.files();
  ByteBuffer input;
  std::vector<Record> records;
  for (uint64_t byte = files.start().byte; true;) {
    LAPSE_ASSIGN_OR_RETURN(const std::optional<Frame> frame, TakeFrame(input));
    if (!frame) {
      const size_t count = std::min<uint64_t>(kBlockBytes, files.end().byte - byte);
      if (count == 0) return absl::OkStatus();
      LAPSE_RETURN_IF_ERROR(files.Read(byte, {input.Room(count), count}));
      input.Commit(count);
      byte += count;
      continue;
    }
    LAPSE_RETURN_IF_ERROR(DecodeBatch(frame->payload(), records));
    for (const Record& record : records) {
      const Change& change = record.change;
      if (change.effect == Effect::kDeadline && change.deadline_ms == kNoDeadline) note(change.key);
      // It may lose its deadline under its new name.
      if (change.has_source()) note(change.source_key());
    }
  }
}

void KeyDropper::Drop(Transaction& transaction, uint32_t database, Item& item, ValueType type) {
  ++drops_;
  if (type != ValueType::kString) Remember(database, item.key());
  if (names_.empty()) BeginFrame(names_);
  EncodeRecord({{.effect = Effect::kDelete,
                 .database = database_ids_[database],
                 .key = item.key(),
                 .reason = DeleteReason::kEvicted}},
               names_);
  if (names_.size() >= kBlockBytes) {
    names_error_.Update(WriteNames());
    names_.Clear();
  }
  if (item) transaction.Erase(item, DeleteReason::kEvicted);
}

void KeyDropper::Remember(uint32_t database, std::string_view key) {
  if (forgot_collections_) return;
  dropped_collections_.insert(IdOf(database, key));
  // A volatile policy must know which, since it may not drop the others.
  if (policy_.volatile_only || OwnBytes() <= limit_bytes_ / kWantedShare) return;
  forgot_collections_ = true;
  dropped_collections_ = {};
}

absl::Status KeyDropper::WriteNames() {
  constexpr const char* kContext = "cannot note the keys that are dropped for want of memory";
  EndFrame({.kind = FrameKind::kLog}, 0, names_);
  SealFrames(0, names_);
  if (names_file_ == nullptr) {
    absl::StatusOr<std::unique_ptr<File>> file = disk_.CreateUnnamed();
    LAPSE_RETURN_IF_ERROR(WithContext(file.status(), kContext));
    names_file_ = *std::move(file);
  }
  const uint64_t offset = std::exchange(names_file_bytes_, names_file_bytes_ + names_.size());
  return WithContext(names_file_->WriteAt(offset, names_.view()), kContext);
}

bool KeyDropper::Apply(Transaction& transaction, const Change& change) {
  if (!active_ || change.highest_database() >= store_.databases()) {
    return ApplyChange(transaction, change);
  }
  if (!change.has_key()) {
    FollowDatabases(change);
    return ApplyChange(transaction, change);
  }
  const bool is_whole = RowOf(change.effect).target == EffectRow::kWholeValue;
  if (is_whole || change.effect == Effect::kDelete) Forget(change.database, change.key);
  Item item = transaction.Find(change.database, change.key, Lookup::kPeek);
  if (!item && !is_whole) {
    const bool makes_key = change.effect == Effect::kAdd || change.effect == Effect::kSplice;
    if (!makes_key || dropped_collections_.contains(IdOf(change.database, change.key))) return true;
  }
  const bool lacks_source =
      change.has_source() &&
      !transaction.Find(change.source_database(), change.source_key(), Lookup::kPeek);
  const bool is_too_large =
      !policy_.volatile_only && GrowthOf(change, item) > store_.limit().capacity() / 2;
  const bool may_be_partial = forgot_collections_ && !item && !is_whole;
  if (!lacks_source && !is_too_large && !may_be_partial) return ApplyChange(transaction, change);
  Drop(transaction, change.database, item, change.type);
  return true;
}

void KeyDropper::Forget(uint32_t database, std::string_view key) {
  if (!dropped_collections_.empty()) dropped_collections_.erase(IdOf(database, key));
}

void KeyDropper::FollowDatabases(const Change& change) {
  if (change.effect == Effect::kSwapDatabases) {
    std::swap(database_ids_[change.database], database_ids_[change.offset]);
  } else if (change.effect == Effect::kFlushDatabase) {
    database_ids_[change.database] = next_database_id_++;
  } else {
    std::iota(database_ids_.begin(), database_ids_.end(), 0);
    next_database_id_ = store_.databases();
    dropped_collections_ = {};
    forgot_collections_ = false;
    names_.Clear();
    names_file_bytes_ = drops_ = 0;
  }
}

absl::Status KeyDropper::LogEvictions() {
  LAPSE_RETURN_IF_ERROR(names_error_);
  std::vector<uint32_t> databases_by_id(next_database_id_, kFlushed);
  for (uint32_t database = 0; database < store_.databases(); ++database) {
    databases_by_id[database_ids_[database]] = database;
  }
  if (names_file_bytes_ > 0) {
    for (FrameFileReader reader(*names_file_, 0, names_file_bytes_); !reader.done();) {
      LAPSE_ASSIGN_OR_RETURN(const std::optional<Frame> frame, reader.Next());
      LAPSE_RETURN_IF_ERROR(LogEvictionsIn(*frame, databases_by_id));
    }
  }
  if (names_.empty()) return absl::OkStatus();
  return LogEvictionsIn({.bytes = names_.view()}, databases_by_id);
}

// A key that a later record deleted is among them too, which does no harm.
absl::Status KeyDropper::LogEvictionsIn(const Frame& names,
                                        const std::vector<uint32_t>& databases_by_id) {
  std::vector<Record> records;
  LAPSE_RETURN_IF_ERROR(DecodeBatch(names.payload(), records));
  LogSink sink(log_);
  for (Record& record : records) {
    Change& change = record.change;
    change.database = databases_by_id[change.database];
    if (change.database == kFlushed) continue;
    Transaction transaction(accessor_, KeyList{{&change.key, 1}});
    if (transaction.Find(change.database, change.key, Lookup::kPeek)) continue;
    ++transaction.DataFor(transaction.Hash(change.key)).counters.evicted;
    sink.Add(change);
    sink.Commit();
  }
  return log_.Flush();
}

}  // namespace lapse
