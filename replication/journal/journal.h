#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include "absl/status/statusor.h"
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
#include "replication/journal/lineage.h"
#include "replication/journal/load_progress.h"
#include "replication/journal/set_aside_files.h"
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
        log_(disk, clock, durable),
        lease_(clock),
        in_sync_(log_, clock),
        promises_(clock) {}

  // Claims the directory and reads the manifest. Call it first.
  absl::Status Open();
  // Fills the store from the files. If that fails, it has changed none of them.
  absl::Status Load(const std::stop_token& stop);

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
  // old files stay in force until FinishSync().
  absl::Status BeginSync(const v1::History& history, uint64_t sequence);
  absl::Status AddChunk(const Frame& frame);
  absl::Status FinishSync();
  // Goes back to the files in force, or to nothing if there are none.
  absl::Status AbandonSync(const std::stop_token& stop);
  bool syncing() const { return syncing_; }
  // Whether there is a history, and no sync was left unfinished.
  bool whole() const { return !syncing_ && lineage_.history().epochs_size() > 0; }
  // The epochs of the files in force, if those hold any key. A full sync would replace them.
  std::vector<uint64_t> EpochsAtStake() const;

  // The rest of the changes are for the one Compactor, and are in journal_compaction.cc.
  struct Compaction {
    FrameFileWriter file;
    uint64_t number = 0;
    uint64_t syncs_before = 0;
    // After a failed sync: a log file that replaces all the others.
    std::optional<v1::LogFile> fresh_log;
  };
  absl::StatusOr<Compaction> BeginCompaction();
  // `first_sequence` is that of the snapshot's first chunk.
  absl::Status FinishCompaction(Compaction& compaction, uint64_t first_sequence);
  void AbandonCompaction(const Compaction& compaction);
  // Whether a full sync has made it pointless.
  bool Outdates(const Compaction& compaction) const { return compaction.syncs_before != syncs_; }
  // Ends the log's file if it is long, and removes the files that nothing needs.
  absl::Status TidyFiles();

  // What a start would read: the snapshot, and the log after this byte.
  uint64_t snapshot_bytes() const { return snapshot_bytes_; }
  uint64_t replay_from_byte() const { return replay_from_byte_; }

  bool durable() const { return durable_; }
  Store& store() { return store_; }
  Disk& disk() { return disk_; }
  Log& log() { return log_; }
  const Log& log() const { return log_; }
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
  // These require mutex_.
  absl::Status LoadFiles(const std::stop_token& stop);
  absl::Status Replay(const std::stop_token& stop);
  absl::StatusOr<FrameFileWriter> CreateLogFile();
  // Restarts the log in a new file, which manifest_ then lists alone.
  absl::Status RestartLog(uint64_t sequence);
  absl::Status Rotate();
  absl::Status ConfirmRotation();
  absl::Status DropOldLogs();
  // `end_sequence` is set at a clean stop.
  absl::Status Commit(v1::Manifest manifest, std::optional<uint64_t> end_sequence = std::nullopt);
  absl::Status CommitHistory(const v1::History& history);
  absl::Status NoteSnapshot(uint64_t bytes, uint64_t first_sequence);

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
  std::atomic<bool> syncing_ = false;
  std::atomic<uint64_t> syncs_ = 0;  // Counts those begun.
  std::atomic<uint64_t> snapshot_bytes_ = 0;
  std::atomic<uint64_t> replay_from_byte_ = 0;
  SetAsideFiles set_aside_{disk_};

  mutable Mutex mutex_;    // Guards the rest. Taken before any stripe.
  v1::Manifest manifest_;  // During a sync, the one that FinishSync() will write.
  uint64_t last_file_number_ = 0;
  // The last commit failed, so the manifest on disk may be that one and not manifest_.
  bool manifest_in_doubt_ = false;
  std::optional<FrameFileWriter> sync_file_;
  std::vector<uint64_t> epochs_before_sync_;
};

}  // namespace lapse
