#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "common/byte_buffer.h"
#include "replication/format/frame.h"
#include "replication/snapshot/applied_state.h"
#include "storage/keyspace/store.h"
#include "storage/table/change.h"
#include "storage/table/object.h"

namespace lapse {

// Copies a store that is in use, one short interval of hashes at a time. Each
// chunk is true of its own sequence, and a Replayer merges them with the log.
class SnapshotWriter {
 public:
  explicit SnapshotWriter(const AppliedState& applied)
      : store_(applied.store()), applied_(applied) {}
  SnapshotWriter(const SnapshotWriter&) = delete;
  SnapshotWriter& operator=(const SnapshotWriter&) = delete;
  ~SnapshotWriter() {
    pinned_.clear();
    applied_.log().signals().Signal(WaitReason::kPin);
  }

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

  void CopyChunk(ByteBuffer& out);
  // Each says whether that was the last piece.
  bool WriteStringPiece(Pinned& pinned, ByteBuffer& out);
  bool WriteCollectionPiece(Pinned& pinned, ByteBuffer& out);
  void Add(const Change& change, ByteBuffer& out);

  Store& store_;
  const AppliedState& applied_;
  uint64_t next_hash_ = 0;
  FrameHeader chunk_;
  std::vector<Pinned> pinned_;
};

}  // namespace lapse
