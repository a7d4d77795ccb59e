#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lapse/v1/election.pb.h"
#include "node/failover/etcd.h"

namespace lapse {

// What etcd held of a cluster at one revision, and the changes that nodes make to that.
struct Roster {
  struct Member {
    const v1::ClusterMember& member() const { return registration.member(); }
    const v1::Ballot& ballot() const { return registration.ballot(); }
    const std::string& address() const { return member().address(); }
    // Where other nodes dial it.
    std::string peer_address() const;
    // Whether its ballot says that it still has the log with which it was listed.
    bool Continues(const v1::InSyncNode& listed) const;

    v1::Registration registration;
    int64_t lease = 0;
    std::string json;
  };

  using List = std::vector<v1::InSyncNode>;

  // JSON is slow to parse, so values that `earlier` has are taken from there.
  static absl::StatusOr<Roster> Parse(const Etcd::Contents& contents, const Roster& earlier);

  // 0 before the first election.
  uint64_t epoch_number() const;
  bool has_primary() const { return primary_lease != 0; }
  // Each is null if there is none.
  const Member* primary() const { return HolderOf(primary_lease); }
  const Member* HolderOf(int64_t lease) const;
  const Member* At(const std::string& address) const;
  // The one that has the listed log, at whatever address.
  const Member* HolderOf(const v1::InSyncNode& listed) const;
  const Member* WithId(uint64_t node_id) const;
  // The address of this epoch's primary, also if it is gone. Empty before the first election.
  const std::string& last_winner() const;
  // The node ids of the members other than the primary.
  std::vector<uint64_t> ReplicaIds() const;

  // The first registration under `lease` requires that the roster is still the same.
  Etcd::Change Register(const v1::Registration& registration, int64_t lease) const;
  // These three always require that. `in_sync` is the list from then on.
  Etcd::Change Appoint(const Member& winner, const v1::Election& election, uint64_t origin,
                       const List& in_sync) const;
  Etcd::Change Resign(const std::string& reason, const List& in_sync) const;
  // Also lists the members that have joined during the epoch. It has no puts if nothing is new.
  Etcd::Change UpdateEpoch(uint64_t origin, const std::optional<List>& in_sync) const;
  // Drops it from the epoch's members. It requires the same roster too.
  Etcd::Change RemoveMember(const std::string& address) const;

  int64_t revision = 0;
  std::vector<Member> members;  // In the order of their addresses.
  v1::EpochRecord epoch;
  std::string epoch_json;
  int64_t primary_lease = 0;
};

}  // namespace lapse
