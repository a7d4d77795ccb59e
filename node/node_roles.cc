// The parts of Node that change its role.

#include <spdlog/spdlog.h>

#include "common/check.h"
#include "common/text.h"
#include "node/node.h"

namespace lapse {

absl::Status Node::ChangeRole(const std::optional<PrimaryAddress>& primary) {
  absl::Status status = primary ? Follow(*primary) : Promote();
  if (!status.ok()) spdlog::warn("Cannot change the role: {}", MessageOf(status));
  log().progress().Notify();
  return status;
}

absl::Status Node::Promote() {
  if (!is_replica()) return absl::OkStatus();
  if (applier_.loading()) {
    spdlog::warn("Dropping the unfinished full sync, and going back to {}",
                 journal_.durable() ? "the files" : "no data, since appendonly is no");
    applier_.BeginReload();
    LAPSE_RETURN_IF_ERROR(journal_.AbandonSync({}));
    applier_.Start();
  }
  LAPSE_RETURN_IF_ERROR(log().Flush());
  LAPSE_RETURN_IF_ERROR(applier_.Drain());
  journal_.lineage().SetChain({});
  LAPSE_RETURN_IF_ERROR(journal_.BeginEpoch(epoch_ids_.Next()));
  applier_.Stop();
  primary_clock_.Forget();
  links_.ResetUpstream();

  const std::lock_guard lock(mutex_);
  options_.primary.reset();
  is_replica_ = false;
  ApplyEviction();  // A replica may have outgrown the limit.
  ApplyDuePolicy();
  spdlog::info("Now a primary, from sequence {}", applied_sequence());
  return absl::OkStatus();
}

absl::Status Node::Follow(const PrimaryAddress& primary) {
  if (!is_replica()) {
    SetDemoting(true);
    absl::Status ready = journal_.KeepBacklog();
    if (ready.ok()) ready = log().Sync();
    if (!ready.ok()) {
      SetDemoting(false);
      return ready;
    }
    applier_.Start();
  }
  applier_.ForgetFreshness();
  journal_.lineage().SetChain({});
  log().files().NotifyListeners();
  links_.ResetUpstream();
  may_be_wiped_ = true;

  const std::lock_guard lock(mutex_);
  options_.primary = primary;
  is_replica_ = true;
  demoting_ = false;
  writes_paused_until_.reset();
  ApplyDuePolicy();
  spdlog::info("Now a replica of {}", JoinHostPort(primary.host, primary.grpc_port));
  return absl::OkStatus();
}

void Node::SetDemoting(bool demoting) {
  const std::lock_guard lock(mutex_);
  demoting_ = demoting;
  ApplyDuePolicy();
}

absl::Status Node::PauseWrites(absl::Duration duration) {
  const std::lock_guard lock(mutex_);
  if (is_replica()) return absl::FailedPreconditionError("this node is a replica");
  writes_paused_until_ = clock_.Monotonic() + duration;
  ApplyDuePolicy();
  return absl::OkStatus();
}

bool Node::writes_paused() const {
  const std::lock_guard lock(mutex_);
  return writes_paused_until_.has_value();
}

}  // namespace lapse
