#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <stop_token>

#include "absl/status/status.h"
#include "common/random.h"
#include "node/config/live_config.h"
#include "node/core/links.h"
#include "node/core/role_file.h"
#include "node/core/task_queue.h"
#include "node/core/write_admission.h"
#include "replication/journal/journal.h"
#include "replication/stream/applier.h"
#include "replication/stream/primary_clock.h"

namespace lapse {

// Makes the node a primary or a replica. The calls that return a status wait for the disk, and are
// for the one thread that owns the Receiver, while none exists. Others post them to changes().
class Roles {
 public:
  Roles(LiveConfig& config, WriteAdmission& admission, Journal& journal, Applier& applier,
        Links& links, PrimaryClock& primary_clock, Random epoch_ids);

  // Claims `dir`, and finds the role that it keeps. It is quick.
  absl::Status Open();
  // Reads the files, and takes up that role. Call it before any change.
  absl::Status Load(const std::stop_token& stop);

  // Follows `primary`, or becomes a primary if there is none.
  absl::Status Change(const std::optional<PrimaryAddress>& primary);
  // Begins the epoch for which the node was elected.
  absl::Status Lead(uint64_t epoch_number);
  // For an election: follows no one, and makes the data whole if a full sync was under way.
  absl::Status StandBy();
  // Goes back to the files if a full sync was under way.
  absl::Status DropUnfinishedSync();

  // Empty on a primary. One without its lease shows as a replica of no node.
  std::optional<PrimaryAddress> ShownPrimary() const;
  // True from a REPLICAOF until the node has synced.
  std::atomic<bool>& may_be_wiped() { return may_be_wiped_; }
  TaskQueue& changes() { return changes_; }
  RoleFile& file() { return file_; }

 private:
  absl::Status Promote(std::optional<uint64_t> epoch_number);
  absl::Status Follow(const PrimaryAddress& primary);
  absl::Status EndChange(absl::Status status);
  void SetPrimary(const std::optional<PrimaryAddress>& primary);

  LiveConfig& config_;
  WriteAdmission& admission_;
  Journal& journal_;
  Applier& applier_;
  Links& links_;
  PrimaryClock& primary_clock_;
  const bool uses_etcd_;
  Random epoch_ids_;
  RoleFile file_;
  TaskQueue changes_;
  std::atomic<bool> may_be_wiped_ = false;
};

}  // namespace lapse
