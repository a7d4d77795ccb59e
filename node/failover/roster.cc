#include "node/failover/roster.h"

#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/message_differencer.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/address.h"
#include "common/check.h"
#include "common/text.h"

namespace lapse {
namespace {

namespace util = google::protobuf::util;

constexpr const char* kPrimaryKey = "primary";
constexpr const char* kEpochKey = "epoch";
constexpr const char* kMemberPrefix = "members/";
constexpr int kElectionsKept = 10;
// Past this, those that have left are forgotten.
constexpr int kMostEpochMembers = 256;

std::string ToJson(const google::protobuf::Message& message) {
  std::string json;
  LAPSE_CHECK(util::MessageToJsonString(message, &json).ok());
  return json;
}

absl::Status NotOurs(const Etcd::Entry& entry) {
  return absl::FailedPreconditionError(
      absl::StrCat("the cluster's key ", Quoted(entry.key),
                   " in etcd was not written by Lapse: remove it, or choose another cluster-name"));
}

absl::Status FromJson(const Etcd::Entry& entry, google::protobuf::Message& message) {
  util::JsonParseOptions options;
  options.ignore_unknown_fields = true;  // A later release may add some.
  return util::JsonStringToMessage(entry.value, &message, options).ok() ? absl::OkStatus()
                                                                        : NotOurs(entry);
}

// The epoch's record is not to be rewritten whenever a link breaks or a node restarts.
v1::ClusterMember WithoutState(v1::ClusterMember member) {
  member.clear_run_id();
  member.clear_serving();
  member.clear_linked();
  return member;
}

void Enrol(const Roster::Member& member, v1::EpochRecord& epoch) {
  auto& listed = *epoch.mutable_members();
  const auto found = std::ranges::find(listed, member.address(), &v1::EpochMember::address);
  v1::EpochMember& entry = found == listed.end() ? *listed.Add() : *found;
  entry.set_address(member.address());
  entry.set_durable(member.registration.durable());
  entry.set_former(false);
  *entry.mutable_member() = WithoutState(member.member());
  entry.set_peer_address(member.peer_address());
}

}  // namespace

std::string Roster::Member::peer_address() const {
  return JoinHostPort(registration.peer_host(), registration.peer_grpc_port());
}

bool Roster::Member::Continues(const v1::InSyncNode& listed) const {
  return std::ranges::count(ballot().copy_ids(), listed.copy_id()) > 0;
}

absl::StatusOr<Roster> Roster::Parse(const Etcd::Contents& contents, const Roster& earlier) {
  Roster roster{.revision = contents.revision};
  for (const Etcd::Entry& entry : contents.entries) {
    if (entry.key == kEpochKey) {
      if (!entry.value.empty() && entry.value == earlier.epoch_json) {
        roster.epoch = earlier.epoch;
      } else {
        LAPSE_RETURN_IF_ERROR(FromJson(entry, roster.epoch));
      }
      roster.epoch_json = entry.value;
    } else if (entry.key == kPrimaryKey) {
      if (entry.lease == 0) return NotOurs(entry);
      roster.primary_lease = entry.lease;
    } else if (entry.key.starts_with(kMemberPrefix)) {
      Member& member = roster.members.emplace_back();
      const auto known = std::ranges::find(earlier.members, entry.value, &Member::json);
      if (known != earlier.members.end()) {
        member = *known;
      } else {
        LAPSE_RETURN_IF_ERROR(FromJson(entry, member.registration));
      }
      member.json = entry.value;
      member.lease = entry.lease;
      if (entry.lease == 0 || !IsHost(member.registration.peer_host()) ||
          !IsHost(member.member().host())) {
        return NotOurs(entry);
      }
    }
  }
  return roster;
}

uint64_t Roster::epoch_number() const {
  return epoch.elections().empty() ? 0 : epoch.elections().rbegin()->epoch_number();
}

const Roster::Member* Roster::HolderOf(int64_t lease) const {
  const auto found = std::ranges::find(members, lease, &Member::lease);
  return found == members.end() ? nullptr : &*found;
}

const Roster::Member* Roster::At(const std::string& address) const {
  const auto found = std::ranges::find(members, address, &Member::address);
  return found == members.end() ? nullptr : &*found;
}

const Roster::Member* Roster::HolderOf(const v1::InSyncNode& listed) const {
  const auto found =
      std::ranges::find_if(members, [&](const Member& member) { return member.Continues(listed); });
  return found == members.end() ? nullptr : &*found;
}

const Roster::Member* Roster::WithId(uint64_t node_id) const {
  const auto found = std::ranges::find(
      members, node_id, [](const Member& member) { return member.registration.node_id(); });
  return found == members.end() ? nullptr : &*found;
}

const std::string& Roster::last_winner() const {
  const auto& elections = epoch.elections();
  return (elections.empty() ? v1::Election::default_instance() : *elections.rbegin()).winner();
}

std::vector<uint64_t> Roster::ReplicaIds() const {
  std::vector<uint64_t> ids;
  for (const Member& member : members) {
    if (member.lease != primary_lease) ids.push_back(member.registration.node_id());
  }
  return ids;
}

Etcd::Change Roster::Register(const v1::Registration& registration, int64_t lease) const {
  Etcd::Change change;
  if (HolderOf(lease) == nullptr) change.unchanged_since = revision;
  change.puts = {{kMemberPrefix + registration.member().address(), ToJson(registration), lease}};
  return change;
}

Etcd::Change Roster::Appoint(const Member& winner, const v1::Election& election, uint64_t origin,
                             const List& in_sync) const {
  v1::EpochRecord next;
  next.mutable_in_sync()->Assign(in_sync.begin(), in_sync.end());
  auto& elections = *next.mutable_elections() = epoch.elections();
  *elections.Add() = election;
  elections.DeleteSubrange(0, std::max(elections.size() - kElectionsKept, 0));
  // Their disks may come to hold the only data. Who forces an election gives up on them.
  if (election.cause() != v1::ELECTION_CAUSE_FORCED) {
    for (const v1::EpochMember& member : epoch.members()) {
      if (member.durable()) (*next.add_members() = member).set_former(true);
    }
  }
  for (const Member& member : members) Enrol(member, next);
  next.set_origin(origin);
  return {revision, {{kPrimaryKey, winner.address(), winner.lease}, {kEpochKey, ToJson(next)}}};
}

Etcd::Change Roster::Resign(const std::string& reason, const List& in_sync) const {
  v1::EpochRecord ended = epoch;
  ended.mutable_in_sync()->Assign(in_sync.begin(), in_sync.end());
  ended.set_resignation(Printable(reason));
  return {revision, {{kEpochKey, ToJson(ended)}}, {kPrimaryKey}};
}

Etcd::Change Roster::RemoveMember(const std::string& address) const {
  v1::EpochRecord smaller = epoch;
  smaller.clear_members();
  for (const v1::EpochMember& member : epoch.members()) {
    if (member.address() != address) *smaller.add_members() = member;
  }
  return {revision, {{kEpochKey, ToJson(smaller)}}};
}

Etcd::Change Roster::UpdateEpoch(uint64_t origin, const std::optional<List>& in_sync) const {
  v1::EpochRecord updated = epoch;
  if (in_sync) {
    updated.mutable_in_sync()->Assign(in_sync->begin(), in_sync->end());
    updated.set_in_sync_version(epoch.in_sync_version() + 1);
  }
  if (updated.members_size() > kMostEpochMembers) updated.clear_members();
  for (const Member& member : members) Enrol(member, updated);
  updated.set_origin(origin);
  if (util::MessageDifferencer::Equals(updated, epoch)) return {};
  return {revision, {{kEpochKey, ToJson(updated)}}};
}

}  // namespace lapse
