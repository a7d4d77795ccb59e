#include "node/links.h"

#include <utility>

namespace lapse {

Links::Upstream Links::upstream() const {
  const std::lock_guard lock(mutex_);
  return upstream_;
}

void Links::OnUpstreamMessage(absl::Duration now) {
  const std::lock_guard lock(mutex_);
  upstream_ = {true, "", now};
}

void Links::OnUpstreamDown(std::string error) {
  const std::lock_guard lock(mutex_);
  upstream_.connected = false;
  upstream_.error = std::move(error);
}

std::vector<Links::Replica> Links::replicas() const {
  const std::lock_guard lock(mutex_);
  std::vector<Replica> replicas;
  for (const auto& [sender, replica] : replicas_) {
    replicas.emplace_back(replica).progress = sender->progress();
  }
  return replicas;
}

void Links::AddReplica(Replica replica, const Sender& sender) {
  const std::lock_guard lock(mutex_);
  replicas_.emplace_back(&sender, std::move(replica));
}

void Links::RemoveReplica(const Sender& sender) {
  const std::lock_guard lock(mutex_);
  replicas_.remove_if([&](const auto& entry) { return entry.first == &sender; });
}

}  // namespace lapse
