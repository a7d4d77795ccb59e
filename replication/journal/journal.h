#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <stop_token>
#include <vector>

#include "common/clock.h"
#include "common/mutex.h"
#include "lapse/v1/log.pb.h"
#include "replication/format/disk.h"
#include "replication/format/frame.h"
#include "replication/format/frame_file.h"
#include "replication/in_sync/copy_ids.h"
#include "replication/in_sync/in_sync_set.h"
#include "replication/in_sync/lease.h"
#include "replication/in_sync/promises.h"
#include "replication/journal/data_files.h"
#include "replication/journal/lineage.h"
#include "replication/journal/loading.h"
#include "replication/journal/set_aside_files.h"
#include "replication/journal/snapshot_size.h"
#include "replication/log/log.h"
#include "storage/keyspace/store.h"

namespace lapse {

// Everything that says how a store came to be: its history, its snapshot and its
// log. Thread-safe. The calls that return a status wait for the disk.
class Journal {
 public:
  // A journal that is not `durable` names no files, and so starts empty.
  Journal(Store& store, Disk& disk, const Clock& clock, bool durable)
      : store_(store),
        disk_(disk),
        durable_(durable),
        log_(clock, durable),
        lease_(clock),
        in_sync_(log_, clock),
        promises_(clock) {}

  // Locks the directory and reads the manifest. Call it first.
  absl::Status Open();
  // Fills the store from the files. If that fails, it has changed none of them.
  absl::Status Load(const std::stop_token& stop, KeyDropper::Bound bound);

  // Whether loading dropped keys that the log still has. Such a store is not whole.
  bool lacks_keys() const { return lacks_keys_; }
  // Makes it whole, by logging them as evicted. Requires: this node is the log's author, and
  // nothing else is appended.
  absl::Status LogDroppedKeys();
  // Whether loading failed for want of memory. That leaves things as an unfinished full sync does.
  bool files_too_large() const { return files_too_large_; }

  // For a node that takes part in elections. Call it once, after Load().
  void BeginCopy(uint64_t seed);
  // Syncs the log, and notes that it is whole. Requires: nothing more is appended.
  absl::Status Close();

  // Makes this node the author of the records that follow. With no `number` it takes the next.
  absl::Status BeginEpoch(uint64_t id, std::optional<uint64_t> number = std::nullopt);
  // Makes sure that records are kept for replicas from now on.
  absl::Status KeepBacklog();

  // Takes on a primary's history, of which this log is a prefix.
  absl::Status AdoptHistory(const v1::History& history);
  // Empties the store and the log for a snapshot that begins at `sequence`. The
  // old files stay in force until FinishFullSync().
  absl::Status BeginFullSync(const v1::History& history, uint64_t sequence);
  // Call it before the sync writes `bytes` more. If the disk has no other room, the old files go.
  absl::Status MakeRoomInFullSync(uint64_t bytes);
  absl::Status AddChunk(const Frame& frame);
  absl::Status FinishFullSync();
  // Goes back to the files in force, or to nothing if there are none.
  absl::Status AbandonFullSync(const std::stop_token& stop);
  const std::atomic<bool>& in_full_sync() const { return in_full_sync_; }
  uint64_t full_syncs_begun() const { return full_syncs_begun_; }
  // Whether there is a history, and no full sync was left unfinished.
  bool whole() const { return !in_full_sync_ && lineage_.history().epochs_size() > 0; }
  // Set while a replica's disk is too full for what its primary sends next.
  std::atomic<bool>& refused_log() { return refused_log_; }
  // The epochs of the files in force, if those hold any key. A full sync would replace them.
  std::vector<uint64_t> GuardedEpochs();

  bool durable() const { return durable_; }
  Store& store() { return store_; }
  Disk& disk() { return disk_; }
  Log& log() { return log_; }
  const Log& log() const { return log_; }
  DataFiles& data_files() { return files_; }
  uint64_t snapshot_bytes() const { return files_.snapshot_bytes(); }
  SnapshotSize& snapshot_size() { return snapshot_size_; }
  uint64_t EstimateSnapshot() const { return snapshot_size_.Estimate(store_.used_bytes()); }
  SetAsideFiles& set_aside() { return set_aside_; }
  Lease& lease() { return lease_; }
  const Lease& lease() const { return lease_; }
  InSyncSet& in_sync() { return in_sync_; }
  const InSyncSet& in_sync() const { return in_sync_; }
  Promises& promises() { return promises_; }
  const CopyIds& copy_ids() const { return copy_ids_; }
  Lineage& lineage() { return lineage_; }
  const Lineage& lineage() const { return lineage_; }
  const LoadProgress& load_progress() const { return load_progress_; }

 private:
  absl::Status LoadFiles(const std::stop_token& stop, KeyDropper::Bound bound)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(files_.mutex());
  // Leaves the files in force as they are, with nothing loaded.
  absl::Status RefuseFiles() ABSL_EXCLUSIVE_LOCKS_REQUIRED(files_.mutex());
  void ForgetDroppedKeys() ABSL_EXCLUSIVE_LOCKS_REQUIRED(files_.mutex());
  absl::Status RestartLog(uint64_t sequence, bool named)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(files_.mutex());
  absl::Status EnsureRoom(uint64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(files_.mutex());
  absl::Status CommitHistory(const v1::History& history)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(files_.mutex());

  Store& store_;
  Disk& disk_;
  const bool durable_;
  Log log_;
  Lease lease_;
  InSyncSet in_sync_;
  Promises promises_;
  CopyIds copy_ids_;
  Lineage lineage_;
  LoadProgress load_progress_;
  SnapshotSize snapshot_size_;
  std::atomic<bool> in_full_sync_ = false;
  std::atomic<bool> refused_log_ = false;
  std::atomic<uint64_t> full_syncs_begun_ = 0;
  std::atomic<bool> lacks_keys_ = false;
  std::atomic<bool> files_too_large_ = false;
  SetAsideFiles set_aside_{disk_};
  DataFiles files_{disk_, log_, copy_ids_};
  std::optional<FrameFileWriter> incoming_snapshot_ ABSL_GUARDED_BY(files_.mutex());
  Shortage shortage_ ABSL_GUARDED_BY(files_.mutex());
  // When the files were last loaded.
  EvictionSettings loaded_under_ ABSL_GUARDED_BY(files_.mutex());
  std::vector<uint64_t> replaced_epochs_ ABSL_GUARDED_BY(files_.mutex());
};

}  // namespace lapse
