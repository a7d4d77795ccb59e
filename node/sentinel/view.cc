#include "node/sentinel/view.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "common/address.h"

namespace lapse {
namespace {

// Each may cost a connection.
constexpr int kMostViewMembers = 512;

const std::string& AddressOfKnown(const v1::KnownMember& known) { return known.member().address(); }

bool HasSoundAddresses(const v1::KnownMember& known) {
  const v1::ClusterMember& member = known.member();
  const std::optional<HostPort> peer = SplitHostPort(known.peer_address());
  return peer && IsHost(peer->host) && IsHost(member.host()) &&
         (member.sentinel_host().empty() || IsHost(member.sentinel_host())) &&
         std::ranges::all_of(member.run_id(), absl::ascii_isxdigit);
}

v1::KnownMember Recall(const v1::EpochMember& listed, const v1::ClusterView& earlier) {
  const auto found = std::ranges::find(earlier.members(), listed.address(), AddressOfKnown);
  if (found != earlier.members().end()) return *found;
  v1::KnownMember known;
  *known.mutable_member() = listed.member();
  known.set_peer_address(listed.peer_address());
  return known;
}

}  // namespace

v1::ClusterView ViewOf(const Roster& roster, const v1::ClusterView& earlier) {
  v1::ClusterView view;
  view.set_cluster_name(earlier.cluster_name());
  view.set_epoch_number(roster.epoch_number());
  view.set_revision(roster.revision);
  view.set_elected(roster.primary() != nullptr);
  view.set_primary_address(roster.last_winner());
  for (const Roster::Member& member : roster.members) {
    v1::KnownMember& known = *view.add_members();
    *known.mutable_member() = member.member();
    known.set_peer_address(member.peer_address());
  }
  for (const v1::EpochMember& listed : roster.epoch.members()) {
    if (roster.At(listed.address()) != nullptr) continue;
    v1::KnownMember known = Recall(listed, earlier);
    known.set_absent(true);
    if (HasSoundAddresses(known)) *view.add_members() = std::move(known);
  }
  return view;
}

bool IsNewer(const v1::ClusterView& one, const v1::ClusterView& other) {
  // An etcd that was restored has lower revisions, but epochs go on rising.
  return std::pair(one.epoch_number(), one.revision()) >
         std::pair(other.epoch_number(), other.revision());
}

bool IsAcceptable(const v1::ClusterView& view, const std::string& cluster_name) {
  return view.cluster_name() == cluster_name && view.members_size() <= kMostViewMembers &&
         std::ranges::all_of(view.members(), HasSoundAddresses);
}

}  // namespace lapse
