#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "node/core/core.h"
#include "node/failover/election.h"
#include "node/failover/election_status.h"
#include "node/failover/etcd.h"
#include "node/failover/handover.h"
#include "node/failover/in_sync_list.h"
#include "node/failover/known_members.h"
#include "node/failover/log_watch.h"
#include "node/failover/membership.h"

namespace lapse {

// Sets the fields that change, of what a node says of itself. It waits for no command.
void DescribeState(Core& core, const ElectionStatus& status, v1::ClusterMember& member);

// Keeps a node in the role that etcd gives it, and takes part in elections. It is for one thread,
// which waits only for etcd: what waits for the disk goes to Roles::changes(), so that the
// lease is renewed meanwhile.
class Elector {
 public:
  Elector(Core& core, ElectionStatus& status, KnownMembers known_members, Etcd& etcd);

  // Returns how long to wait for the ElectionStatus's wakeup() before the next call.
  absl::Duration Step();
  // Gives up the lease, so that the others need not wait for it to lapse. Call it last.
  void Leave();

 private:
  // The role that a roster asks of this node.
  struct Role {
    uint64_t epoch_number = 0;
    int64_t primary_lease = 0;  // 0 for a candidate.

    bool operator==(const Role&) const = default;
  };

  const Roster& roster() const { return membership_.roster(); }
  bool appointed() const { return roster().primary_lease == membership_.lease(); }
  bool changing_role() const { return change_ != nullptr && !change_->done; }
  // Whether the node has tried the roster's role, so that `change_` has the result.
  bool has_tried_role() const;
  // Whether a change of role has been under way for that long with no progress.
  bool IsStuckFor(absl::Duration time) const;

  absl::Status Act();
  void KeepLease();
  void NoteProgress();
  void NoteLiveness();
  bool HasKeptUpWith(uint64_t primary_id) const;
  void TakeRole();
  std::function<absl::Status()> ChangeOfRole();
  bool IsLastPrimaryDone() const;
  bool IsBoundByPromise() const;
  bool MayStillHoldLease() const;
  v1::Registration Describe() const;
  v1::Ballot MakeBallot() const;
  absl::Status Vote();
  absl::Status Lead();
  const Roster::Member* Successor() const;
  absl::Status Appoint(const Verdict& verdict, uint64_t origin, const Roster::List& in_sync);
  absl::Status Resign(const std::string& reason);

  Core& core_;
  ElectionStatus& status_;
  const Clock& clock_;
  const absl::Duration ttl_;
  const v1::Registration identity_;
  Membership membership_;
  absl::Duration refresh_at_ = -absl::InfiniteDuration();
  absl::Duration stepped_at_;
  bool in_touch_ = false;
  ElectionStatus::News news_;

  Role role_;
  std::shared_ptr<Task> change_;  // To `role_`. Null until the first.
  absl::Duration changed_at_;
  // What the node had applied or loaded when that last changed.
  uint64_t progress_ = 0;
  absl::Duration progressed_at_;
  absl::Duration standing_since_;
  InSyncList in_sync_list_;
  KnownMembers known_members_;
  LogWatch log_watch_;
  std::optional<Handover> handover_;

  uint64_t led_epoch_ = 0;
  // It is not to take writes in this epoch again, since a late commit may yet appoint another.
  uint64_t resigned_epoch_ = 0;
  std::string resignation_;
  uint64_t last_primary_id_ = 0;
  // The leases under which it saw that primary, and last followed or was one.
  int64_t saw_primary_under_ = 0;
  int64_t live_under_ = 0;
  // After a failed promotion it lets others win.
  absl::Duration unfit_until_ = -absl::InfiniteDuration();
  std::string unfitness_;
};

}  // namespace lapse
