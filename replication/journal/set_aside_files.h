#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "common/mutex.h"
#include "lapse/v1/common.pb.h"
#include "replication/format/disk.h"

namespace lapse {

// What a node has set aside, for its metrics and its status. Thread-safe.
class SetAsideFiles {
 public:
  // A file has this name until it is whole.
  static constexpr const char* kDraftName = "unfinished-set-aside.lapse";

  explicit SetAsideFiles(Disk& disk) : disk_(disk) {}

  // The file of the records up to `last` that were dropped.
  static std::string RecordsName(const v1::Position& last);
  // The file of all the keys as of `last`.
  static std::string KeysName(const v1::Position& last);
  // The file of the intact records up to `last` that followed a hole in the log.
  static std::string AfterHoleName(const v1::Position& last);

  // Finds the files of earlier runs.
  absl::Status Find();
  void Add(const std::string& name);
  // Counts the records from after `shared` up to `last`, unless the last call counted them.
  void Count(uint64_t shared, const v1::Position& last);
  // Whether the last Count() covered these records.
  bool HasCounted(uint64_t shared, const v1::Position& last) const;

  struct Summary {
    std::vector<std::string> paths;
    uint64_t bytes = 0;
    // Since the start, whether or not a file holds them.
    uint64_t records = 0;
  };
  // It leaves out the files that have been removed. It asks the disk only about known ones.
  Summary Summarize();

 private:
  uint64_t Uncounted(uint64_t shared, const v1::Position& last) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Disk& disk_;
  mutable Mutex mutex_;  // Never held while waiting for the disk.
  std::set<std::string> names_ ABSL_GUARDED_BY(mutex_);
  uint64_t records_ ABSL_GUARDED_BY(mutex_) = 0;
  v1::Position counted_last_ ABSL_GUARDED_BY(mutex_);
  uint64_t counted_after_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace lapse
