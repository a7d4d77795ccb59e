#include "node/core/write_admission.h"

#include <spdlog/spdlog.h>

namespace lapse {

void WriteAdmission::Configure(const Options& options) {
  const MutexLock lock(mutex_);
  replica_policy_ = options.replica_expired_reads;
  const bool replica = options.primary.has_value();
  if (is_replica_ && !replica) has_led_ = false;
  // Under etcd the clients were told when the lease ended.
  if (!is_replica_.exchange(replica) && replica && !options.uses_etcd()) RedirectClients();
  SetStoreMode();
}

void WriteAdmission::Start() {
  const MutexLock lock(mutex_);
  started_ = true;
  SetStoreMode();
}

absl::Status WriteAdmission::PauseWrites(absl::Duration duration) {
  const MutexLock lock(mutex_);
  if (is_replica()) return absl::FailedPreconditionError("this node is a replica");
  paused_until_ = clock_.Monotonic() + duration;
  SetStoreMode();
  return absl::OkStatus();
}

bool WriteAdmission::writes_paused() const {
  const MutexLock lock(mutex_);
  return paused_until_.has_value();
}

void WriteAdmission::HoldWrites(bool held) {
  const MutexLock lock(mutex_);
  holds_writes_ = held;
  SetStoreMode();
  journal_.log().signals().SignalAll();
}

void WriteAdmission::ReleaseWrites() {
  const MutexLock lock(mutex_);
  holds_writes_ = false;
  paused_until_.reset();
  SetStoreMode();
  journal_.log().signals().SignalAll();
}

void WriteAdmission::Refresh() {
  const MutexLock lock(mutex_);
  SetStoreMode();
}

void WriteAdmission::NoteLease() {
  const bool lacks = !journal_.lease().held();
  if (lacks == lacks_lease_) return;
  if (!lacks) has_led_ = true;
  lacks_lease_ = lacks;
  journal_.log().signals().SignalAll();
  if (is_replica_) return;
  if (!lacks) return spdlog::info("Taking writes, under a lease in etcd");
  if (!holds_writes_) spdlog::warn("No longer the primary, for want of a lease in etcd");
  RedirectClients();
}

void WriteAdmission::SetStoreMode() {
  if (paused_until_ <= clock_.Monotonic()) paused_until_.reset();
  NoteLease();
  const Log& log = journal_.log();
  const bool leads = started() && !is_replica_ && !paused_until_ && !holds_writes_ && !lacks_lease_;
  const bool failing = log.failing();
  const bool may_append = leads && !failing;
  const bool takes_flush = leads && failing && log.throttle().full();
  const bool same_flush = takes_flush_.exchange(takes_flush) == takes_flush;
  DuePolicy policy = may_append ? DuePolicy::kExpire : DuePolicy::kHide;
  if (is_replica_) policy = replica_policy_;
  Store& store = journal_.store();
  if (store.HasMode(policy, may_append) && same_flush) return;
  store.SetMode(policy, may_append);
  journal_.log().signals().SignalAll();
  on_new_mode_();
}

void WriteAdmission::RedirectClients() {
  clients_.Visit([](ConnectedClient& client) { client.OnPrimaryGone(); });
}

}  // namespace lapse
