#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <stop_token>

#include "absl/status/status.h"
#include "common/clock.h"
#include "lapse/v1/common.pb.h"
#include "lapse/v1/log.pb.h"
#include "replication/disk.h"
#include "replication/frame.h"
#include "replication/log.h"
#include "storage/store.h"

namespace lapse {

// Everything that says how a store came to be: its history, its snapshot and its
// log. One thread at a time changes it, and any may use history() and log().
class Journal {
 public:
  // A journal that is not `durable` names no files, and so starts empty.
  Journal(Store& store, Disk& disk, const Clock& clock, bool durable)
      : store_(store), disk_(disk), durable_(durable), log_(disk, clock, durable) {}

  // Claims the directory and reads the manifest. Call it first.
  absl::Status Open();
  // Fills the store from the files. If that fails, it has changed none of them.
  absl::Status Load(const std::stop_token& stop);

  // Makes this node the author of the records that follow.
  absl::Status BeginEpoch(uint64_t id);
  // Makes sure that records are kept from now on. Any thread may call it.
  absl::Status ActivateLog();

  // Takes on a primary's history, of which this log is a prefix.
  absl::Status AdoptHistory(const v1::History& history);
  // Empties the store and the log for a snapshot that begins at `sequence`. The
  // old files stay in force until FinishSync().
  absl::Status BeginSync(const v1::History& history, uint64_t sequence);
  absl::Status AddChunk(const Frame& frame);
  absl::Status FinishSync();
  // Whether there is a history, and no sync was left unfinished.
  bool whole() const { return !syncing_ && history().epochs_size() > 0; }

  Store& store() { return store_; }
  Log& log() { return log_; }
  const Log& log() const { return log_; }
  v1::History history() const;
  v1::Position PositionAt(uint64_t sequence) const;

 private:
  absl::Status Replay(const std::stop_token& stop);
  // Restarts the log in a new file, which manifest_ then lists alone.
  absl::Status StartLogFile(uint64_t sequence);
  absl::Status Commit(const v1::History& history);
  void SetHistory(const v1::History& history);

  Store& store_;
  Disk& disk_;
  const bool durable_;
  Log log_;

  v1::Manifest manifest_;  // During a sync, the one that FinishSync() will write.
  uint64_t last_file_number_ = 0;
  bool syncing_ = false;
  std::unique_ptr<File> snapshot_;
  uint64_t snapshot_bytes_ = 0;

  mutable std::mutex history_mutex_;
  v1::History history_;
};

}  // namespace lapse
