#pragma once

#include <cstdint>
#include <optional>

#include "replication/journal/journal.h"

// The steps on disk by which a snapshot replaces the older log, while the log is in use.
namespace lapse {

struct Compaction {
  FrameFileWriter file;  // The caller writes the snapshot into it.
  uint64_t number = 0;
  uint64_t full_syncs_begun = 0;  // If the journal's count differs, the data was replaced.
  // The memory that the data took, as a mean over the hashes that are written.
  double memory_bytes = 0;
  // After a failed sync: a log file that replaces all the others.
  std::optional<v1::LogFile> fresh_log;
};

absl::StatusOr<Compaction> BeginCompaction(Journal& journal);
// `first_sequence` is that of the snapshot's first chunk.
absl::Status FinishCompaction(Journal& journal, Compaction& compaction, uint64_t first_sequence);
void AbandonCompaction(Journal& journal, const Compaction& compaction);

}  // namespace lapse
