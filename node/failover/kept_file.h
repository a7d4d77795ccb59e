#pragma once

#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/clock.h"
#include "node/core/task_queue.h"
#include "replication/format/disk.h"

namespace lapse {

// A small file in `dir`, for a thread that must not wait for the disk. For one thread.
class KeptFile {
 public:
  // `writer` does the writing.
  KeptFile(Disk& disk, std::string name, TaskQueue& writer, const Clock& clock)
      : disk_(disk), name_(std::move(name)), writer_(writer), clock_(clock) {}

  // This call alone waits for the disk. Empty if there is no such file.
  absl::StatusOr<std::string> Read();
  // Call it again and again, since that also repeats a write that failed.
  void Keep(const std::string& text);

 private:
  Disk& disk_;
  std::string name_;
  TaskQueue& writer_;
  const Clock& clock_;
  std::string written_;  // What the file holds, unless `write_` is under way or has failed.
  std::shared_ptr<Task> write_;
  absl::Duration retry_at_;
};

}  // namespace lapse
