#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/mutex.h"
#include "node/config/options.h"
#include "replication/format/disk.h"

namespace lapse {

// Keeps a role that was set by hand in `dir`, together with the `replicaof` setting that it
// overrides. There is a file only while the two differ. Thread-safe, and every call may wait for
// the disk.
class RoleFile {
 public:
  // The node to follow, or none for a primary.
  using Role = std::optional<PrimaryAddress>;

  // `options` are those of the start.
  RoleFile(Disk& disk, const Options& options);

  // The role to start in. It drops a kept one if the setting has changed, or if etcd now chooses.
  // Call it first, once `dir` is claimed.
  absl::StatusOr<Role> Load();

  // Makes `role` durable, and then runs `change`. If either fails, the old role is put back.
  absl::Status Change(const Role& role, absl::FunctionRef<absl::Status()> change);
  // Runs `rewrite`, which puts the present role in the config file, between two changes.
  absl::Status RewriteConfig(absl::FunctionRef<absl::Status()> rewrite);
  // Tries again if the disk has refused to take back a change.
  void Retry();

 private:
  struct Contents {
    std::string node;
    Role setting;
    Role role;
  };

  // NotFound if there is no such file.
  absl::StatusOr<Contents> Read(const std::string& name) const;
  absl::Status AdoptOtherName() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Store(const Role& role) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Write(const Role& role) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Remove() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Disk& disk_;
  const bool uses_etcd_;
  const bool durable_;
  // CONFIG REWRITE cannot change a setting that a flag gives.
  const bool setting_is_flag_;
  // Tells apart the nodes that share a dir, as those that are not durable may.
  const std::string node_;
  const std::string name_;

  Mutex mutex_;  // Also held to change the file.
  Role setting_ ABSL_GUARDED_BY(mutex_);
  Role role_ ABSL_GUARDED_BY(mutex_);
  // The file may not say what those two do.
  std::atomic<bool> in_doubt_ = false;
};

}  // namespace lapse
