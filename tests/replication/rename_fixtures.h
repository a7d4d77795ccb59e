#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "replication/snapshot/replayer.h"
#include "replication/snapshot/snapshot_writer.h"
#include "tests/support/manual_clock.h"
#include "tests/support/memory_link.h"
#include "tests/support/memory_node.h"
#include "tests/support/statuses.h"

namespace lapse {

// A snapshot of a node, written a frame at a time.
class SteppedSnapshot {
 public:
  explicit SteppedSnapshot(MemoryNode& node) : node_(node), writer_(node->applier()) {}

  const SnapshotWriter& writer() const { return writer_; }
  // Those written so far.
  ByteBuffer& frames() { return frames_; }

  void Step() {
    if (!writer_.done()) writer_.WriteFrame(frames_);
  }
  void Finish() {
    while (!writer_.done()) Step();
  }

  bool has_late_keys() { return HasLateKeys(node_->store()); }

  // Uses up the frames, with as much of the node's log as it has applied. The store has other
  // stripes than the node's.
  absl::StatusOr<Keyspace> Load() {
    Store store({.stripes = 2}, node_->store().hasher().seed());
    const LogFiles& files = node_->log().files();
    Replayer replayer(store, files);
    replayer.StartLoadingAt(files.start());
    while (replayer.loading()) {
      LAPSE_ASSIGN_OR_RETURN(const std::optional<Frame> frame, TakeFrame(frames_));
      if (!frame) return absl::DataLossError("the snapshot ends early");
      LAPSE_RETURN_IF_ERROR(replayer.ApplyChunk(*frame));
    }
    LAPSE_RETURN_IF_ERROR(replayer.ApplyLog(node_->applied_sequence(), SIZE_MAX).status());
    return ContentsOf(store);
  }

  void ExpectToLoadAsTheNodeIs() {
    const absl::StatusOr<Keyspace> loaded = Load();
    ASSERT_OK(loaded);
    EXPECT_TRUE(SameKeyspace(*loaded, node_.Contents()));
  }

 private:
  MemoryNode& node_;
  SnapshotWriter writer_;
  ByteBuffer frames_;
};

struct NodePair {
  explicit NodePair(uint64_t seed = 1) : primary(clock, kPrimary, {}, seed) {}

  // Names that a snapshot meets first, and one that it meets last.
  std::string FirstKey(int number = 0) {
    return FirstStripeKey(primary->store(), absl::StrCat(number));
  }
  std::string LastKey() { return LastStripeKey(primary->store(), "last"); }

  ManualClock clock;
  MemoryNode primary;
  MemoryNode replica{clock, kReplica};
  MemoryLink link{primary, replica};
};

}  // namespace lapse
