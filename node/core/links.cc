#include "node/core/links.h"

#include <algorithm>

namespace lapse {

std::string Links::Upstream::AddressOf(const PrimaryAddress& primary) const {
  return announced_address.empty() ? primary.ToString() : announced_address;
}

Links::Upstream Links::upstream() const {
  const MutexLock lock(mutex_);
  return upstream_;
}

void Links::ResetUpstream() {
  const MutexLock lock(mutex_);
  upstream_ = {};
  connected_ = false;
}

void Links::OnUpstreamStart(std::string announced_address) {
  const MutexLock lock(mutex_);
  upstream_.announced_address = std::move(announced_address);
}

void Links::OnUpstreamMessage(absl::Duration now) {
  const MutexLock lock(mutex_);
  connected_ = upstream_.connected = true;
  upstream_.error.clear();
  upstream_.heard_at = now;
}

void Links::OnUpstreamDown(std::string error) {
  const MutexLock lock(mutex_);
  connected_ = upstream_.connected = false;
  upstream_.error = std::move(error);
}

std::vector<Links::Replica> Links::replicas() const {
  const MutexLock lock(mutex_);
  std::vector<Replica> replicas;
  for (const auto& [sender, replica] : replicas_) {
    replicas.emplace_back(replica).progress = sender->progress();
  }
  return replicas;
}

void Links::AddReplica(Replica replica, Sender& sender) {
  const MutexLock lock(mutex_);
  // The same address is this replica's dead stream, or another replica's behind a NAT.
  for (const auto& [earlier, listed] : replicas_) {
    if (listed.host == replica.host && listed.grpc_port == replica.grpc_port) {
      earlier->CountAsLoading();
    }
  }
  good_replicas_ = 0;
  replicas_.emplace_back(&sender, std::move(replica));
}

void Links::RemoveReplica(const Sender& sender) {
  const MutexLock lock(mutex_);
  replicas_.remove_if([&](const auto& entry) { return entry.first == &sender; });
  good_replicas_ = 0;
}

size_t Links::CountConfirmed(uint64_t sequence) {
  const MutexLock lock(mutex_);
  size_t confirmed = 0;
  for (const auto& [sender, replica] : replicas_) confirmed += sender->Confirm(sequence) ? 1 : 0;
  return confirmed;
}

bool Links::HasConfirmed(uint64_t node_id, uint64_t sequence) {
  const MutexLock lock(mutex_);
  return std::ranges::any_of(replicas_, [&](const auto& entry) {
    return entry.second.node_id == node_id && entry.first->Confirm(sequence);
  });
}

bool Links::HasGoodReplicas(size_t count, absl::Duration max_lag) {
  if (good_replicas_.load(std::memory_order_relaxed) >= count) return true;
  const MutexLock lock(mutex_);
  good_replicas_ = std::ranges::count_if(
      replicas_, [max_lag](const auto& entry) { return entry.first->KeepsUp(max_lag); });
  return good_replicas_ >= count;
}

}  // namespace lapse
