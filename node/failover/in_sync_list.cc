#include "node/failover/in_sync_list.h"

#include <algorithm>
#include <utility>

namespace lapse {

std::optional<Roster::List> InSyncList::Update(const Roster& roster) {
  InSyncSet& in_sync = journal_.in_sync();
  if (std::exchange(epoch_number_, roster.epoch_number()) != epoch_number_) sent_version_ = 1;
  const uint64_t version = roster.epoch.in_sync_version();
  const bool settled = version >= sent_version_;
  std::vector<uint64_t> listed;
  for (const v1::InSyncNode& node : roster.epoch.in_sync()) listed.push_back(node.copy_id());
  if (settled) in_sync.OnListed(listed);

  Roster::List wanted = ListOf(roster, in_sync.Review(roster.ReplicaIds()));
  if (settled && std::ranges::equal(wanted, listed, {}, &v1::InSyncNode::copy_id)) {
    return std::nullopt;
  }
  sent_version_ = version + 1;
  return wanted;
}

Roster::List InSyncList::Final(const Roster& roster) const {
  if (roster.epoch.in_sync_version() > 0) {
    return ListOf(roster, journal_.in_sync().CompleteCopies());
  }
  // It has taken no write, so the list that it inherited still holds.
  return {roster.epoch.in_sync().begin(), roster.epoch.in_sync().end()};
}

bool InSyncList::HasHeir(const Roster& roster) const {
  const std::vector<uint64_t> listed = journal_.in_sync().AwaitedNodes();
  return std::ranges::any_of(journal_.in_sync().CompleteCopies(), [&](InSyncSet::Copy copy) {
    const Roster::Member* member = roster.WithId(copy.node_id);
    return member != nullptr && member->member().priority() > 0 &&
           !member->registration.disk_full() && std::ranges::count(listed, copy.node_id) > 0;
  });
}

Roster::List InSyncList::ListOf(const Roster& roster,
                                const std::vector<InSyncSet::Copy>& copies) const {
  Roster::List list;
  const auto add = [&](const Roster::Member* member, uint64_t copy_id) {
    if (member == nullptr) return;
    v1::InSyncNode& node = list.emplace_back();
    node.set_address(member->address());
    node.set_copy_id(copy_id);
  };
  add(roster.primary(), journal_.copy_ids().current());
  for (const InSyncSet::Copy& copy : copies) add(roster.WithId(copy.node_id), copy.copy_id);
  return list;
}

}  // namespace lapse
