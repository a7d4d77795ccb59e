#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common/mutex.h"
#include "lapse/v1/common.pb.h"
#include "replication/format/frame_file.h"

namespace lapse {

// The log files that hold the writes which a node dropped. Nothing removes them. Thread-safe.
class SetAsideFiles {
 public:
  static constexpr const char* kDraftName = "unfinished-set-aside.lapse";

  explicit SetAsideFiles(Disk& disk) : disk_(disk) {}

  // The file of what was dropped up to `last`. `kind` is empty, "-all-keys" or "-after-hole".
  static std::string NameOf(const v1::Position& last, const char* kind);

  // Finds the files of earlier runs.
  absl::Status Find();
  // Makes the file `name` of the frames that `fill` appends. It is called `draft` until it is
  // whole.
  absl::Status Write(const std::string& name,
                     absl::FunctionRef<absl::Status(FrameFileWriter&)> fill,
                     const std::string& draft = kDraftName);
  // Lists a file that is whole, and makes its name durable.
  absl::Status Adopt(const std::string& name);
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
