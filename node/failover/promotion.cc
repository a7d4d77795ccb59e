#include "node/failover/promotion.h"

#include <chrono>
#include <thread>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "node/core/core.h"
#include "node/failover/election_status.h"

namespace lapse {
namespace {

constexpr std::chrono::milliseconds kPollInterval{5};

absl::Status CheckPromotable(Core& core, const ElectionStatus& status, bool force) {
  const auto refuse = [](const std::string& why) { return absl::FailedPreconditionError(why); };
  if (!status.enabled()) return refuse("it has no etcd-endpoints");
  if (core.options().replica_priority == 0) return refuse("it has replica-priority 0");
  if (core.loading()) return refuse("it is loading");
  if (core.log().failing()) {
    return refuse(absl::StrCat("it cannot write its log: ", core.log().error().message()));
  }
  if (core.log().throttle().full() && !force) return refuse("it has a full disk");
  const v1::Failover cluster = status.Read();
  if (!cluster.etcd_error().empty()) return absl::UnavailableError(cluster.etcd_error());
  if (cluster.primary_address().empty()) {
    return force ? absl::OkStatus() : refuse("the cluster has no primary: " + cluster.obstacle());
  }
  // A primary that has died keeps its place until its lease lapses, and a forced node waits for
  // that.
  if (!core.is_replica() || force) return absl::OkStatus();
  const Links::Upstream link = core.links().upstream();
  if (!link.connected) return refuse("its link is down: " + link.error);
  return core.applier().faults().paused() ? refuse("it is paused") : absl::OkStatus();
}

}  // namespace

absl::Status AwaitPromotion(Core& core, ElectionStatus& status, bool force, absl::Duration patience,
                            absl::FunctionRef<bool()> cancelled) {
  LAPSE_RETURN_IF_ERROR(CheckPromotable(core, status, force));
  const ElectionStatus::Request request(status, force ? v1::WISH_FORCE : v1::WISH_SWITCH);
  const absl::Duration give_up_at = core.clock().Monotonic() + patience;
  while (!core.is_primary()) {
    if (cancelled()) return absl::CancelledError("the call was cancelled");
    if (core.clock().Monotonic() >= give_up_at) {
      const v1::Failover cluster = status.Read();
      std::string cause = cluster.etcd_error().empty() ? cluster.obstacle() : cluster.etcd_error();
      if (cause.empty()) cause = "it has not caught up with " + cluster.primary_address();
      return absl::AbortedError(absl::StrCat("it is not the primary after ",
                                             absl::FormatDuration(patience), ": ", cause));
    }
    std::this_thread::sleep_for(kPollInterval);
  }
  return absl::OkStatus();
}

}  // namespace lapse
