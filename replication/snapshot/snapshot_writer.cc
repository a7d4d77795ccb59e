#include "replication/snapshot/snapshot_writer.h"

#include <algorithm>
#include <utility>

#include "common/check.h"
#include "replication/format/record.h"
#include "storage/keyspace/walks.h"
#include "storage/table/large_string.h"
#include "storage/values/collection.h"

namespace lapse {
namespace {

constexpr size_t kPieceBytes = size_t{256} << 10;

// Each piece of a value repeats the key, which must not become most of the snapshot.
size_t LeastPieceBytes(const std::string& key) {
  return std::min(8 * key.size(), 16 * kPieceBytes);
}

}  // namespace

SnapshotWriter::~SnapshotWriter() {
  pinned_.clear();
  applied_.log().signals().Signal(WaitReason::kPin);
  if (!following_) return;
  const LockedStripes locked(store_, kAllStripes);
  StopFollowing();
}

void SnapshotWriter::WriteFrame(ByteBuffer& out) {
  const size_t offset = BeginFrame(out);
  chunk_.records = 0;
  if (pinned_.empty()) {
    CopyNext(out);
  } else if (Pinned& pinned = pinned_.back(); pinned.type == ValueType::kString
                                                  ? WriteStringPiece(pinned, out)
                                                  : WriteCollectionPiece(pinned, out)) {
    pinned_.pop_back();
    applied_.log().signals().Signal(WaitReason::kPin);
  }
  chunk_.kind = copied_chunk_ && pinned_.empty() ? FrameKind::kChunkEnd : FrameKind::kChunkPart;
  EndFrame(chunk_, offset, out);
  SealFrames(offset, out);
}

void SnapshotWriter::CopyNext(ByteBuffer& out) {
  if (following_ && TryCopyInnerChunk(out)) return;
  const LockedStripes locked(store_, kAllStripes);
  if (!std::exchange(following_, true)) store_.snapshots().push_back(&written_);
  const uint64_t last_hash = ChunkEnd(locked, written_.next_hash());
  if (last_hash != UINT64_MAX) return CopyChunk(locked, last_hash, out);
  // Late keys come last, since each could be made late again and again until then.
  if (!CopyLateKeys(locked, out)) return;
  CopyChunk(locked, last_hash, out);
  StopFollowing();
}

bool SnapshotWriter::TryCopyInnerChunk(ByteBuffer& out) {
  const LockedStripes locked(store_, StripeSet::Of(store_.StripeOf(written_.next_hash())));
  const uint64_t last_hash = ChunkEnd(locked, written_.next_hash());
  if (last_hash == UINT64_MAX) return false;
  CopyChunk(locked, last_hash, out);
  return true;
}

void SnapshotWriter::CopyChunk(const LockedStripes& locked, uint64_t last_hash, ByteBuffer& out) {
  ForEachEntry(locked, {written_.next_hash(), last_hash},
               [&](uint32_t database, const Entry& entry) { CopyEntry(database, entry, out); });
  written_.ExtendThrough(last_hash);
  chunk_.sequence = applied_.applied_sequence();
  chunk_.detail = last_hash;
  copied_chunk_ = true;
}

bool SnapshotWriter::CopyLateKeys(const LockedStripes& locked, ByteBuffer& out) {
  // Copies of late keys are late too. It takes more whenever they keep up, so that it always ends.
  const size_t count = written_.CountLate();
  if (count + late_keys_per_round_ / 2 > std::exchange(late_keys_before_round_, count)) {
    late_keys_per_round_ *= 2;
  }
  for (const auto& [database, key] : written_.TakeLate(late_keys_per_round_)) {
    const uint64_t hash = locked.Hash(key);
    const DatabasePart* part = locked.PartFor(hash, database);
    const Cell cell = part != nullptr ? part->table().Find(key, hash) : Cell();
    LAPSE_CHECK(cell);
    CopyEntry(database, *cell.entry(), out);
  }
  chunk_.sequence = applied_.applied_sequence();
  chunk_.detail = written_.next_hash();
  copied_chunk_ = false;
  return count <= late_keys_per_round_;
}

void SnapshotWriter::CopyEntry(uint32_t database, const Entry& entry, ByteBuffer& out) {
  if (entry.boxed()) {
    return pinned_.push_back({database, std::string(entry.key()), entry.deadline_ms(), entry.type(),
                              Pin(store_.pins(), entry.object())});
  }
  Add({.effect = Effect::kPut,
       .database = database,
       .key = entry.key(),
       .value = entry.payload().bytes,
       .deadline_ms = entry.deadline_ms(),
       .type = entry.type()},
      out);
}

void SnapshotWriter::StopFollowing() {
  std::erase(store_.snapshots(), &written_);
  following_ = false;
}

// The end of a value goes first, so that the reader allocates it once, at its full size.
bool SnapshotWriter::WriteStringPiece(Pinned& pinned, ByteBuffer& out) {
  const StringValue value = static_cast<const LargeString*>(pinned.value.get())->value();
  const size_t end = value.size() - pinned.written;
  const size_t offset = end - std::min(end, std::max(kPieceBytes, LeastPieceBytes(pinned.key)));
  const std::string joined = value.paged() ? value.Copy(offset, end - offset) : "";
  const std::string_view piece = value.paged() ? joined : value.flat().substr(offset, end - offset);
  const bool whole = piece.size() == value.size();
  if (pinned.written == 0) {
    Add({Effect::kPut, pinned.database, pinned.key, whole ? piece : "", pinned.deadline_ms}, out);
  }
  if (!whole) Add({Effect::kPatch, pinned.database, pinned.key, piece, kNoDeadline, offset}, out);
  pinned.written += piece.size();
  return offset == 0;
}

bool SnapshotWriter::WriteCollectionPiece(Pinned& pinned, ByteBuffer& out) {
  std::string members;
  const auto* collection = static_cast<const Collection*>(pinned.value.get());
  do {
    pinned.cursor = collection->PackSome(pinned.cursor, members);
  } while (pinned.cursor != 0 && members.size() < LeastPieceBytes(pinned.key));
  Change change = Extension(pinned.type, pinned.written, members);
  change.database = pinned.database;
  change.key = pinned.key;
  if (pinned.written == 0) {
    change.effect = Effect::kPut;
    change.deadline_ms = pinned.deadline_ms;
  }
  if (!members.empty()) Add(change, out);
  pinned.written += CountMembers(pinned.type, members);
  return pinned.cursor == 0;
}

void SnapshotWriter::Add(const Change& change, ByteBuffer& out) {
  EncodeRecord({change}, out);
  ++chunk_.records;
}

}  // namespace lapse
