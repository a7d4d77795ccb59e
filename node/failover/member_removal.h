#pragma once

#include <list>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common/mutex.h"
#include "node/failover/etcd.h"
#include "node/failover/roster.h"

namespace lapse {

class ElectionStatus;

// Operators' requests that the cluster forget a member, which wait for the Elector. Thread-safe.
class MemberRemovals {
 public:
  // Has the Elector behind `status` remove the member, and waits until that is done or refused, a
  // few seconds are over, or `cancelled` says so. The errors are those of
  // AdminService.RemoveMember.
  absl::Status Await(ElectionStatus& status, const Clock& clock, const std::string& address,
                     absl::FunctionRef<bool()> cancelled);

  // Answers the requests that `roster` decides, and returns what to commit for the next, if any.
  std::optional<Etcd::Change> NextChange(const Roster& roster);

 private:
  struct Request {
    std::string address;
    bool committed = false;  // Only a later roster shows whether that took effect.
    std::optional<absl::Status> result;
  };

  Mutex mutex_;
  std::list<Request> requests_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lapse
