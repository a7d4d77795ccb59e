#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/byte_buffer.h"
#include "replication/format/frame.h"
#include "replication/format/record.h"
#include "replication/log/log_files.h"
#include "replication/snapshot/key_dropper.h"
#include "storage/eviction/trimmer.h"
#include "storage/keyspace/lookahead.h"
#include "storage/keyspace/snapshot_coverage.h"
#include "storage/keyspace/transaction.h"

namespace lapse {

// Applies a log to a store, and merges a snapshot into it by sequence. One
// thread drives it, and any may ask loading() and applied_sequence().
class Replayer {
 public:
  using Visitor = std::function<void(uint64_t sequence, const Change&)>;

  Replayer(Store& store, const LogFiles& files)
      : store_(store), accessor_(Accessor::ForReplay(store)), lookahead_(store), files_(files) {}

  // Goes on from `place`, up to which the store holds everything.
  void StartAt(LogPlace place);
  // Goes on from `place` with an empty store, which chunks will fill.
  void StartLoadingAt(LogPlace place);
  // Says that the store is about to stop being whole.
  void BeginLoading() { loading_ = true; }

  // Applies whole groups, up to sequence `through` or the end of the log, and
  // returns how many. An error leaves it loading(), unless it is lacks_memory().
  absl::StatusOr<size_t> ApplyLog(uint64_t through, size_t max_groups, const Visitor& visit = {});

  // While true, ApplyLog() stops early at a group that would have to copy a pinned value.
  void set_waits_for_pins(bool waits) { waits_for_pins_ = waits; }

  // While true, the store's listener hears of what is applied once the store is whole.
  void set_announces(bool announces) { announces_ = announces; }

  // Whether the last error was that the store had no capacity for what came next, none of which is
  // applied.
  bool lacks_memory() const { return lacks_memory_; }
  // It then makes room. Only for a store that no one reads, since it may split groups.
  void set_dropper(KeyDropper* dropper) { dropper_ = dropper; }

  // Applies the log up to the frame's sequence, and then the frame.
  absl::Status ApplyChunk(const Frame& frame);

  bool loading() const { return loading_.load(std::memory_order_acquire); }
  // It advances before the group's stripes are released.
  uint64_t applied_sequence() const { return applied_sequence_.load(std::memory_order_acquire); }
  // It needs none of the log before this byte.
  uint64_t read_byte() const { return read_byte_; }
  // The end of the last frame that is wholly applied.
  LogPlace applied_frames() const { return applied_frames_; }

 private:
  void Seek(LogPlace place);
  absl::StatusOr<size_t> ApplyGroups(uint64_t through, size_t max_groups, const Visitor& visit);
  // False at the end of the log.
  absl::StatusOr<bool> ReadFrame();
  // False if it must wait.
  absl::StatusOr<bool> ApplyGroup(std::span<const Record> group, const HashedKey& first_key);
  Transaction Lock(std::span<const Record> group, const HashedKey& first_key);
  // Requires: `rest` is not empty, and begins at next_record_.
  const HashedKey& TakeKey(std::span<const Record> rest);
  bool EditsPinned(Transaction& transaction, std::span<const Record> group) const;
  // As ApplyChange(), for as much of the change as concerns the keys that are loaded.
  bool ApplyWhileLoading(Transaction& transaction, const Change& change);
  bool Apply(Transaction& transaction, const Change& change);
  // Quick, but it may say no where they would fit.
  bool HasAmpleRoomFor(std::span<const Record> records);
  // Fails if the store has no capacity for them, even with the dropper's help.
  absl::Status MakeRoomFor(std::span<const Record> records);
  absl::Status ApplyError(const Change& change) const;

  Store& store_;
  Accessor accessor_;
  Lookahead lookahead_;  // Has a key for each record from next_record_ on, as far as it goes.
  const LogFiles& files_;
  std::atomic<bool> loading_ = false;
  std::atomic<uint64_t> applied_sequence_ = 0;
  SnapshotCoverage loaded_{store_};  // While loading, the keys that are in.

  Trimmer trimmer_{accessor_};
  KeyDropper* dropper_ = nullptr;
  bool lacks_memory_ = false;
  bool waits_for_pins_ = false;
  bool announces_ = false;
  LogPlace applied_frames_;
  uint64_t read_byte_ = 0;
  ByteBuffer input_;
  std::vector<Record> records_;  // Of one frame, whose bytes are still in input_.
  size_t next_record_ = 0;
  std::vector<Record> chunk_records_;
  std::vector<std::string_view> keys_;
};

}  // namespace lapse
