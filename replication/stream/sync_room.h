#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "lapse/v1/replication.pb.h"
#include "replication/journal/journal.h"
#include "replication/log/throttle.h"
#include "replication/snapshot/applied_state.h"

// How a full sync keeps within the disk and the memory of both its ends.
namespace lapse {

// For a replica's Hello.
v1::SyncRoom DescribeRoom(Journal& journal, const AppliedState& applied);

// Slows the sender's writers where they would outgrow that room, or keep the sync from ever
// ending. For the sender's thread.
class SyncPacer {
 public:
  SyncPacer(Journal& journal, const AppliedState& applied)
      : journal_(journal), applied_(applied), hold_(journal.log().throttle()) {}

  // Fails if the snapshot does not fit. Otherwise it returns Start.sync_bytes.
  absl::StatusOr<uint64_t> Plan(const v1::SyncRoom& room);
  void Start(uint64_t byte);
  // Whether the snapshot may be written ahead to this node's disk, so that no writer waits for it.
  bool MayWriteAhead() const;
  // Whether the disk can take more of a spool that holds `bytes`.
  bool MaySpill(uint64_t bytes) const;

  // The snapshot has `bytes` more, and the log is sent up to `sent_byte`.
  void OnWritten(uint64_t bytes, uint64_t sent_byte);
  // Sets the writers' limit anew, while the snapshot is being written.
  void PaceSnapshot(bool may_write_ahead);
  // The same from then on.
  void PaceCatchUp(uint64_t sent_byte);
  // Whether the replica keeps up only because writers wait, and so would soon sync again.
  bool StillNeeded() const;

 private:
  uint64_t Window() const;

  Journal& journal_;
  const AppliedState& applied_;
  Throttle::Hold hold_;
  uint64_t snapshot_bytes_ = 0;  // An estimate.
  // The log that the replica has room for, on its disk in all, or in its memory between chunks.
  std::optional<uint64_t> replica_disk_bytes_;
  std::optional<uint64_t> replica_memory_bytes_;

  uint64_t start_byte_ = 0;
  uint64_t written_bytes_ = 0;
  uint64_t earned_byte_ = 0;  // How far the chunks so far let the writers go.
};

}  // namespace lapse
