#include "node/core/connected_client.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace lapse {

ConnectedClient::ConnectedClient(ClientList& clients, ClientMemory& all_memory, ClientSocket from,
                                 absl::Duration now)
    : id(++clients.last_id_),
      socket(std::move(from)),
      created_at(now),
      clients_(clients),
      memory_(all_memory, [this] {
        Kill();
        return absl::StrCat(socket.address, " (id ", id, ")");
      }) {
  active_at_ms = absl::ToInt64Milliseconds(now);
  Report(Session());
  const MutexLock lock(clients_.mutex_);
  clients_.by_id_[id] = this;
}

ConnectedClient::~ConnectedClient() {
  subscriber.reset();  // Until then publishers use the other members.
  const MutexLock lock(clients_.mutex_);
  clients_.by_id_.erase(id);
}

// Its thread may have read the clock after the caller did.
int64_t ConnectedClient::AgeSeconds(absl::Duration now) const {
  return std::max<int64_t>(absl::ToInt64Seconds(now - created_at), 0);
}

int64_t ConnectedClient::IdleSeconds(absl::Duration now) const {
  return std::max<int64_t>((absl::ToInt64Milliseconds(now) - active_at_ms) / 1000, 0);
}

void ConnectedClient::SetKeyWaiter(const std::shared_ptr<KeyWaiter>& waiter) {
  const MutexLock lock(mutex_);
  key_waiter_ = waiter;
}

bool ConnectedClient::Unblock(KeyWaiter::Ending ending) {
  const MutexLock lock(mutex_);
  const std::shared_ptr<KeyWaiter> waiter = key_waiter_.lock();
  return waiter != nullptr && waiter->End(ending) == ending;
}

ConnectedClient::Names ConnectedClient::names() const {
  const MutexLock lock(mutex_);
  return names_;
}

void ConnectedClient::SetName(std::string Names::* which, std::string_view value) {
  const MutexLock lock(mutex_);
  names_.*which = value;
}

void ClientList::Visit(const std::function<void(ConnectedClient&)>& visit) const {
  const MutexLock lock(mutex_);
  for (const auto& [id, client] : by_id_) {
    if (!client->killed() && !client->finished) visit(*client);
  }
}

}  // namespace lapse
