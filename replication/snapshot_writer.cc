#include "replication/snapshot_writer.h"

#include <algorithm>

#include "replication/record.h"
#include "storage/large_string.h"
#include "storage/values/collection.h"

namespace lapse {
namespace {

// In each database. It bounds how long the stripe's lock is held.
constexpr size_t kChunkEntries = 256;
constexpr size_t kPieceBytes = size_t{256} << 10;

}  // namespace

void SnapshotWriter::WriteFrame(ByteBuffer& out) {
  const size_t offset = BeginFrame(out);
  chunk_.records = 0;
  if (pinned_.empty()) {
    CopyChunk(out);
  } else if (Pinned& pinned = pinned_.back(); pinned.type == ValueType::kString
                                                  ? WriteStringPiece(pinned, out)
                                                  : WriteCollectionPiece(pinned, out)) {
    pinned_.pop_back();
  }
  chunk_.kind = pinned_.empty() ? FrameKind::kChunkEnd : FrameKind::kChunkPart;
  EndFrame(chunk_, offset, out);
  SealFrames(offset, out);
}

void SnapshotWriter::CopyChunk(ByteBuffer& out) {
  const size_t stripe = store_.StripeOf(next_hash_);
  const Transaction transaction(accessor_, StripeSet::Of(stripe));
  HashInterval interval{next_hash_, store_.HashesOf(stripe).last};
  for (uint32_t database = 0; database < store_.databases(); ++database) {
    const Shard* shard = transaction.shard(stripe, database);
    if (shard == nullptr) continue;
    interval.last = std::min(interval.last, shard->table().IntervalEnd(next_hash_, kChunkEntries));
  }
  for (uint32_t database = 0; database < store_.databases(); ++database) {
    const Shard* shard = transaction.shard(stripe, database);
    if (shard == nullptr) continue;
    shard->table().ForEach(interval, [&](const Entry& entry) {
      if (entry.boxed()) {
        pinned_.push_back({database, std::string(entry.key()), entry.deadline_ms(), entry.type(),
                           ObjectRef::Share(entry.object())});
      } else {
        Add({.effect = Effect::kPut,
             .database = database,
             .key = entry.key(),
             .value = entry.payload().bytes,
             .deadline_ms = entry.deadline_ms(),
             .type = entry.type()},
            out);
      }
    });
  }
  chunk_.sequence = log_.last_sequence();
  chunk_.detail = interval.last;
  next_hash_ = interval.last + 1;
}

// The end of a value goes first, so that the reader allocates it once, at its full size.
bool SnapshotWriter::WriteStringPiece(Pinned& pinned, ByteBuffer& out) {
  const std::string_view value = static_cast<const LargeString*>(pinned.value.get())->view();
  const size_t end = value.size() - pinned.written;
  const size_t offset = end - std::min(end, kPieceBytes);
  const std::string_view piece = value.substr(offset, end - offset);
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
  pinned.cursor =
      static_cast<const Collection*>(pinned.value.get())->PackSome(pinned.cursor, members);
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
