#pragma once

#include <cstdint>

#include "replication/log/throttle.h"

namespace lapse {

// Shares a disk out between the log, the next snapshot, the backlog and the reserve. It is the
// state of one moment, in bytes, and arithmetic on that.
struct DiskBudget {
  // Nothing is written into this much, but a manifest or a FLUSHALL.
  static constexpr int64_t kFloor = int64_t{64} << 10;

  int64_t free = 0;
  // All of the node's files, but the reserve and an unfinished snapshot.
  int64_t files = 0;
  int64_t reserve = 0;
  // The estimate of the next snapshot, and what a running compaction has written of it.
  int64_t snapshot = 0;
  int64_t written = 0;
  bool compacting = false;
  // False while compactions fail, so that no write waits for one.
  bool may_compact = true;
  // Log files that only replicas and watches need.
  int64_t backlog = 0;
  // What a compaction would replace: the snapshot, and the log files that are applied.
  int64_t replaceable = 0;
  // The log after those, which a replica has yet to apply.
  int64_t unapplied = 0;
  // The largest write that waits.
  int64_t wanted = 0;

  int64_t capacity() const { return free + files + reserve + written; }
  // For what nobody asked about first: expiry, eviction, a script, and errors of the estimate.
  int64_t margin() const;
  // What the log may take, and leave room for the margin and the snapshot. It may be negative.
  int64_t spare() const { return free - unwritten() - margin(); }
  // The same, once all that can be freed is.
  int64_t reachable() const { return spare() + reclaimable(); }

  // Whether writers wait, or are about to.
  bool pressed() const;
  bool WantsCompaction() const;
  int64_t BacklogLimit() const;
  int64_t FileLimit() const;
  int64_t ReserveSize() const;
  // For a log that ends at `end_byte`. `withheld` of what is spare is to be given out later.
  Throttle::Room RoomAfter(uint64_t end_byte, int64_t withheld) const;

 private:
  int64_t unwritten() const;
  bool SnapshotFits() const;
  bool Gains(int64_t replaced) const;
  int64_t reclaimable() const;
};

}  // namespace lapse
