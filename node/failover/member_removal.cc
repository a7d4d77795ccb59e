#include "node/failover/member_removal.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "node/failover/election_status.h"

namespace lapse {
namespace {

constexpr std::chrono::milliseconds kRemovalPollInterval{5};
constexpr absl::Duration kRemovalPatience = absl::Seconds(10);

bool IsEpochMember(const Roster& roster, const std::string& address) {
  return std::ranges::count(roster.epoch.members(), address, &v1::EpochMember::address) > 0;
}

// Whether the registered members may all lack writes that the one at `address` has.
bool MayHoldTheOnlyCopy(const Roster& roster, const std::string& address) {
  const auto& in_sync = roster.epoch.in_sync();
  const auto is_at_hand = [&](const v1::InSyncNode& listed) {
    return roster.HolderOf(listed) != nullptr;
  };
  return !roster.has_primary() && std::ranges::none_of(in_sync, is_at_hand) &&
         std::ranges::count(in_sync, address, &v1::InSyncNode::address) > 0;
}

absl::Status CheckRemovable(const Roster& roster, const std::string& address) {
  if (roster.At(address) != nullptr) {
    return absl::FailedPreconditionError(Printable(
        address + " is registered in etcd: stop it first, or wait for its lease to lapse"));
  }
  if (MayHoldTheOnlyCopy(roster, address)) {
    return absl::FailedPreconditionError(
        Printable(address +
                  " is in sync and no other such member is back: start it, or give up its "
                  "last writes with lapse promote --force on the best of the others"));
  }
  if (!IsEpochMember(roster, address)) {
    return absl::NotFoundError(
        absl::StrCat("the cluster has no member ", Quoted(address),
                     ": give its gRPC address, as lapse member list shows it"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status MemberRemovals::Await(ElectionStatus& status, const Clock& clock,
                                   const std::string& address,
                                   absl::FunctionRef<bool()> cancelled) {
  if (!status.enabled()) return absl::FailedPreconditionError("the node has no etcd-endpoints");
  if (const v1::Failover cluster = status.Read(); !cluster.etcd_error().empty()) {
    return absl::UnavailableError(cluster.etcd_error());
  }
  const absl::Duration give_up_at = clock.Monotonic() + kRemovalPatience;
  MutexLock lock(mutex_);
  const auto request = requests_.insert(requests_.end(), {address});
  status.Poke();
  while (!request->result && !cancelled() && clock.Monotonic() < give_up_at) {
    lock.unlock();
    std::this_thread::sleep_for(kRemovalPollInterval);
    lock.lock();
  }
  const std::optional<absl::Status> result = request->result;
  requests_.erase(request);
  lock.unlock();
  if (!result) {
    const std::string error = status.Read().etcd_error();
    return absl::AbortedError(
        absl::StrCat("etcd has not confirmed the removal", error.empty() ? "" : ": ", error));
  }
  if (result->ok()) spdlog::info("An operator has removed the member {}", Printable(address));
  return *result;
}

std::optional<Etcd::Change> MemberRemovals::NextChange(const Roster& roster) {
  const MutexLock lock(mutex_);
  for (Request& request : requests_) {
    if (request.result) continue;
    if (request.committed && !IsEpochMember(roster, request.address)) {
      request.result = absl::OkStatus();
    } else if (const absl::Status removable = CheckRemovable(roster, request.address);
               !removable.ok()) {
      request.result = removable;
    } else {
      request.committed = true;
      return roster.RemoveMember(request.address);
    }
  }
  return std::nullopt;
}

}  // namespace lapse
