#include "replication/snapshot/snapshot_writer.h"

#include <algorithm>

#include "replication/format/record.h"
#include "storage/keyspace/walks.h"
#include "storage/table/large_string.h"
#include "storage/values/collection.h"

namespace lapse {
namespace {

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
    applied_.log().signals().Signal(WaitReason::kPin);
  }
  chunk_.kind = pinned_.empty() ? FrameKind::kChunkEnd : FrameKind::kChunkPart;
  EndFrame(chunk_, offset, out);
  SealFrames(offset, out);
}

void SnapshotWriter::CopyChunk(ByteBuffer& out) {
  const LockedStripes locked(store_, StripeSet::Of(store_.StripeOf(next_hash_)));
  const HashInterval interval{next_hash_, ChunkEnd(locked, next_hash_)};
  ForEachEntry(locked, interval, [&](uint32_t database, const Entry& entry) {
    if (entry.boxed()) {
      return pinned_.push_back({database, std::string(entry.key()), entry.deadline_ms(),
                                entry.type(), Pin(entry.object())});
    }
    Add({.effect = Effect::kPut,
         .database = database,
         .key = entry.key(),
         .value = entry.payload().bytes,
         .deadline_ms = entry.deadline_ms(),
         .type = entry.type()},
        out);
  });
  chunk_.sequence = applied_.applied_sequence();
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
