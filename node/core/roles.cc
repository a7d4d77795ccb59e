// The parts of Node that change its role.

#include <spdlog/spdlog.h>

#include "common/check.h"
#include "common/text.h"
#include "node/assembly/node.h"
#include "node/core/connected_client.h"
#include "node/failover/election_status.h"

namespace lapse {

absl::Status Node::ChangeRole(const std::optional<PrimaryAddress>& primary) {
  const auto change = [&] { return primary ? Follow(*primary) : Promote(std::nullopt); };
  return EndChangeOfRole(role_file_.Change(primary, change));
}

absl::Status Node::Lead(uint64_t epoch_number) {
  // A primary of an earlier epoch begins this one as a replica would.
  absl::Status status = is_replica() ? absl::OkStatus() : Follow({});
  return EndChangeOfRole(status.ok() ? Promote(epoch_number) : status);
}

absl::Status Node::StandBy() {
  absl::Status status = Follow({});
  if (status.ok()) status = DropUnfinishedSync();
  // Its position is not to count records that the disk has yet to take.
  return EndChangeOfRole(status.ok() ? log().Flush() : status);
}

absl::Status Node::EndChangeOfRole(absl::Status status) {
  if (!status.ok()) spdlog::warn("Cannot change the role: {}", MessageOf(status));
  log().progress().Notify();
  return status;
}

absl::Status Node::DropUnfinishedSync() {
  if (!applier_.loading()) return absl::OkStatus();
  spdlog::warn("Dropping the unfinished full sync, and going back to {}",
               journal_.durable() ? "the files" : "no data, since appendonly is no");
  applier_.BeginReload();
  LAPSE_RETURN_IF_ERROR(journal_.AbandonSync({}));
  applier_.Start();
  return absl::OkStatus();
}

absl::Status Node::Promote(std::optional<uint64_t> epoch_number) {
  if (!is_replica()) return absl::OkStatus();
  LAPSE_RETURN_IF_ERROR(DropUnfinishedSync());
  LAPSE_RETURN_IF_ERROR(log().Flush());
  LAPSE_RETURN_IF_ERROR(applier_.Drain());
  in_sync().Reset();
  journal_.lineage().SetChain({});
  LAPSE_RETURN_IF_ERROR(journal_.BeginEpoch(epoch_ids_.Next(), epoch_number));
  applier_.Stop();
  primary_clock_.Forget();
  links_.ResetUpstream();
  if (uses_etcd()) links_.OnUpstreamDown("this node holds no lease in etcd");

  const MutexLock lock(mutex_);
  options_.primary.reset();
  has_led_ = false;
  is_replica_ = false;
  ApplyEviction();  // A replica may have outgrown the limit.
  ApplyDuePolicy();
  spdlog::info("Now a primary, from sequence {}", applied_sequence());
  return absl::OkStatus();
}

absl::Status Node::Follow(const PrimaryAddress& primary) {
  if (!is_replica()) {
    HoldWrites(true);
    absl::Status ready = journal_.KeepBacklog();
    if (ready.ok()) ready = log().Sync();
    if (!ready.ok()) {
      HoldWrites(false);
      return ready;
    }
    applier_.Start();
  }
  applier_.ForgetFreshness();
  journal_.lineage().SetChain({});
  log().files().NotifyListeners();
  links_.ResetUpstream();
  if (primary.host.empty()) links_.OnUpstreamDown("etcd names no primary");
  may_be_wiped_ = !failover_->enabled();

  const MutexLock lock(mutex_);
  options_.primary = primary;
  // Under etcd that was done when the lease ended.
  if (!is_replica_.exchange(true) && !uses_etcd()) RedirectClients();
  holds_writes_ = false;
  writes_paused_until_.reset();
  ApplyDuePolicy();
  spdlog::info("Now a replica of {}", primary.host.empty() ? "no node" : primary.ToString());
  return absl::OkStatus();
}

void Node::NoteLease() {
  const bool lacks = !lease().held();
  if (lacks == lacks_lease_) return;
  if (!lacks) has_led_ = true;
  lacks_lease_ = lacks;
  log().progress().Notify();
  if (is_replica_) return;
  if (!lacks) return spdlog::info("Taking writes, under a lease in etcd");
  if (!holds_writes_) spdlog::warn("No longer the primary, for want of a lease in etcd");
  RedirectClients();
}

void Node::RedirectClients() {
  clients_->Visit([](ConnectedClient& client) { client.OnPrimaryGone(); });
}

std::optional<PrimaryAddress> Node::ShownPrimary() const {
  const MutexLock lock(mutex_);
  return options_.primary || journal_.lease().held() ? options_.primary : PrimaryAddress();
}

void Node::HoldWrites(bool held) {
  const MutexLock lock(mutex_);
  holds_writes_ = held;
  ApplyDuePolicy();
  log().progress().Notify();
}

absl::Status Node::PauseWrites(absl::Duration duration) {
  const MutexLock lock(mutex_);
  if (is_replica()) return absl::FailedPreconditionError("this node is a replica");
  writes_paused_until_ = clock_.Monotonic() + duration;
  ApplyDuePolicy();
  return absl::OkStatus();
}

bool Node::writes_paused() const {
  const MutexLock lock(mutex_);
  return writes_paused_until_.has_value();
}

}  // namespace lapse
