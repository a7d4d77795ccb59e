#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/clock.h"
#include "node/errands.h"
#include "replication/disk.h"

namespace lapse {

// The random id that a cluster has under its prefix in etcd. It tells the cluster's etcd from
// another, which etcd's own id does not: equal settings make that equal. The node keeps it in
// `dir`, to know the right etcd after a restart too. For one thread.
class ClusterId {
 public:
  static constexpr const char* kFileName = "cluster-id";

  // `writer` does the writing, so that no later call waits for the disk.
  static absl::StatusOr<ClusterId> Load(Disk& disk, Errands& writer, const Clock& clock);

  static std::string Draw();
  static bool IsWellFormed(std::string_view text);

  // Empty while the node has none.
  const std::string& value() const { return value_; }
  // Call it whenever etcd shows the id, since that also repeats a write that failed.
  void Keep(const std::string& value);
  // The file stays until the next Keep().
  void Forget() { value_.clear(); }

 private:
  ClusterId(Disk& disk, Errands& writer, const Clock& clock, const std::string& value)
      : disk_(disk), writer_(writer), clock_(clock), value_(value), written_(value) {}

  Disk& disk_;
  Errands& writer_;
  const Clock& clock_;
  std::string value_;
  std::string written_;  // What the file holds, unless `write_` is under way or has failed.
  std::shared_ptr<Errand> write_;
  absl::Duration retry_at_;
};

}  // namespace lapse
