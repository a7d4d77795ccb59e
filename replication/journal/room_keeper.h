#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/clock.h"
#include "replication/journal/disk_budget.h"
#include "replication/journal/journal.h"
#include "replication/snapshot/applied_state.h"

namespace lapse {

// The budget as it is now, with no compaction running. Empty if the node uses no disk, or the disk
// does not tell its room. Any thread may call it.
std::optional<DiskBudget> MeasureDisk(Journal& journal, const AppliedState& applied);

// Keeps a node within its disk: it drops old log files, spends and renews the reserve, and tells
// the log's throttle what writers may do. For the thread that compacts.
class RoomKeeper {
 public:
  RoomKeeper(Journal& journal, const AppliedState& applied, const Clock& clock)
      : journal_(journal), applied_(applied), clock_(clock) {}

  // Call it between compactions. Returns whether the disk calls for one.
  bool Tidy(bool may_compact);
  // Frees what the compaction that is about to begin needs.
  void PrepareCompaction();
  // Call it before each `bytes` that a compaction adds to those `written`. It fails if they would
  // fill the disk.
  absl::Status CheckCompaction(uint64_t written, uint64_t bytes);

 private:
  std::optional<DiskBudget> Measure();
  absl::Status TidyFiles();
  void RescueLog();
  void ResizeReserve(uint64_t bytes);
  void Publish(const std::optional<DiskBudget>& budget, int64_t withheld);

  Journal& journal_;
  const AppliedState& applied_;
  const Clock& clock_;
  absl::Status tidy_error_;
  uint64_t end_byte_ = 0;  // Of the log, just before the last measurement.
  int64_t spare_at_start_ = 0;
  // The size of the files, and when that last fell.
  int64_t file_bytes_ = 0;
  absl::Duration freed_at_ = -absl::InfiniteDuration();
};

}  // namespace lapse
