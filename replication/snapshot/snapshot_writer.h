#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "common/byte_buffer.h"
#include "replication/format/frame.h"
#include "replication/snapshot/applied_state.h"
#include "storage/keyspace/locked_stripes.h"
#include "storage/keyspace/snapshot_coverage.h"
#include "storage/keyspace/store.h"
#include "storage/table/change.h"
#include "storage/table/pins.h"

namespace lapse {

// Copies a store that is in use, one short interval of hashes at a time. Each
// chunk is true of its own sequence, and a Replayer merges them with the log.
// Before the last chunk it adds the keys that are late (see SnapshotCoverage).
//
// A thread that holds a stripe may neither write a frame nor destroy it.
class SnapshotWriter {
 public:
  explicit SnapshotWriter(const AppliedState& applied)
      : store_(applied.store()), applied_(applied) {}
  SnapshotWriter(const SnapshotWriter&) = delete;
  SnapshotWriter& operator=(const SnapshotWriter&) = delete;
  ~SnapshotWriter();

  // Appends one frame to `out`. Requires: not done().
  void WriteFrame(ByteBuffer& out);

  bool done() const { return chunk_.kind == FrameKind::kChunkEnd && chunk_.detail == UINT64_MAX; }
  // While it does, writes may be waiting, so go on without a pause.
  bool holds_pins() const { return !pinned_.empty(); }
  // The reader needs the log up to here to load the frames written so far.
  uint64_t sequence() const { return chunk_.sequence; }

 private:
  // A value that is too long to copy under the lock.
  struct Pinned {
    uint32_t database;
    std::string key;
    int64_t deadline_ms;
    ValueType type;
    Pin value;
    size_t written = 0;  // A string's bytes, or a collection's members.
    uint64_t cursor = 0;
  };

  void CopyNext(ByteBuffer& out);
  // False, with nothing copied, if the chunk is the last and so needs all stripes.
  bool TryCopyInnerChunk(ByteBuffer& out);
  void CopyChunk(const LockedStripes& locked, uint64_t last_hash, ByteBuffer& out);
  // Copies some, and says whether they were all. Requires: all stripes.
  bool CopyLateKeys(const LockedStripes& locked, ByteBuffer& out);
  void CopyEntry(uint32_t database, const Entry& entry, ByteBuffer& out);
  // Requires: all stripes.
  void StopFollowing();
  // Each says whether that was the last piece.
  bool WriteStringPiece(Pinned& pinned, ByteBuffer& out);
  bool WriteCollectionPiece(Pinned& pinned, ByteBuffer& out);
  void Add(const Change& change, ByteBuffer& out);

  Store& store_;
  const AppliedState& applied_;
  SnapshotCoverage written_{store_};
  bool following_ = false;  // Whether the store shows its changes to `written_`.
  size_t late_keys_per_round_ = 256;
  size_t late_keys_before_round_ = SIZE_MAX;  // As of the last round.
  FrameHeader chunk_;
  bool copied_chunk_ = false;  // Or else late keys alone.
  std::vector<Pinned> pinned_;
};

}  // namespace lapse
