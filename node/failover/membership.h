#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/clock.h"
#include "node/failover/etcd.h"
#include "node/failover/roster.h"

namespace lapse {

// A node's lease and registration in etcd, and its latest reading of the cluster. For one thread.
class Membership {
 public:
  Membership(Etcd& etcd, const Clock& clock, absl::Duration ttl)
      : etcd_(etcd), clock_(clock), ttl_(ttl) {}

  // Renews the lease, or takes a new one if it has lapsed, and reads the roster.
  absl::Status Refresh();
  // Does nothing if the roster has it already, or while an earlier run of this node may hold its
  // address. AlreadyExists if another node does.
  absl::Status Register(const v1::Registration& registration);
  // The next roster shows whether it was made.
  absl::Status Commit(const Etcd::Change& change);
  absl::Status Leave();

  const Roster& roster() const { return roster_; }
  // True from a commit until the next Refresh().
  bool outdated() const { return outdated_; }
  // 0 while there is none.
  int64_t lease() const { return lease_; }
  // Null while the node is not registered.
  const Roster::Member* self() const { return roster_.HolderOf(lease_); }
  // The lease will not lapse before this, on the monotonic clock.
  absl::Duration valid_until() const { return valid_until_; }

 private:
  struct Rival {
    int64_t lease;
    absl::Duration seen_at;
  };

  // Returns etcd's term.
  absl::StatusOr<uint64_t> Read();
  absl::Status CheckRival(const Roster::Member& rival, const std::string& address);

  Etcd& etcd_;
  const Clock& clock_;
  const absl::Duration ttl_;
  int64_t lease_ = 0;
  absl::Duration valid_until_ = -absl::InfiniteDuration();
  absl::Duration renewed_at_ = -absl::InfiniteDuration();
  Roster roster_;
  bool outdated_ = false;
  std::optional<Rival> rival_;
};

}  // namespace lapse
