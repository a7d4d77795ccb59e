#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "common/clock.h"
#include "node/core/task_queue.h"
#include "node/failover/kept_file.h"
#include "replication/format/disk.h"

namespace lapse {

// The random id that a cluster has under its prefix in etcd. It tells the cluster's etcd from
// another, which etcd's own id does not: equal settings make that equal. The node keeps it in
// `dir`, to know the right etcd after a restart too. For one thread.
class ClusterId {
 public:
  static constexpr const char* kFileName = "cluster-id";

  // `writer` does the writing, so that no later call waits for the disk.
  static absl::StatusOr<ClusterId> Load(Disk& disk, TaskQueue& writer, const Clock& clock);

  static std::string Draw();
  static bool IsWellFormed(std::string_view text);

  // Empty while the node has none.
  const std::string& value() const { return value_; }
  // Call it whenever etcd shows the id, since that also repeats a write that failed.
  void Keep(const std::string& value);
  // The file stays until the next Keep().
  void Forget() { value_.clear(); }

 private:
  ClusterId(KeptFile file, std::string value) : file_(std::move(file)), value_(std::move(value)) {}

  KeptFile file_;
  std::string value_;
};

}  // namespace lapse
