#include "client/cli/cluster/cluster.h"

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <utility>

#include "common/check.h"

namespace lapse::cli {
namespace {

// Bounds the walk, whatever the nodes say.
constexpr size_t kMostMembers = 256;

bool Contains(const std::vector<Member>& members, const std::string& address) {
  return std::ranges::find(members, address, &Member::address) != members.end();
}

std::string_view PortOf(std::string_view address) { return address.substr(address.rfind(':') + 1); }

// Whether `upstream` lists `replica`, perhaps under another name for its host.
bool Lists(const Member& upstream, const Member& replica) {
  if (!upstream.status.ok()) return false;
  const bool linked = replica.status->upstream->state != sdk::LinkState::kDown;
  return std::ranges::any_of(upstream.status->replicas, [&](const sdk::Downstream& listed) {
    return listed.address == replica.address ||
           (linked && PortOf(listed.address) == PortOf(replica.address));
  });
}

// The nodes from the top of the chain down to `first`, less those that the one above lists.
std::vector<Member> Climb(Member first, const sdk::ClientOptions& options) {
  std::vector<Member> chain = {std::move(first)};
  while (chain.size() < kMostMembers && chain.back().status.ok() &&
         chain.back().status->upstream.has_value()) {
    const std::string address = chain.back().status->upstream->address;
    // An election is under way, or the replicas follow each other in a ring.
    if (address.empty() || Contains(chain, address)) break;
    chain.push_back(AskForStatus(address, options));
  }
  std::vector<Member> roots = {chain.back()};
  for (size_t above = chain.size() - 1; above > 0; --above) {
    if (!Lists(chain[above], chain[above - 1])) roots.push_back(chain[above - 1]);
  }
  return roots;
}

// Its replicas, and then those that etcd lists, linked or not.
std::vector<std::string> NeighboursOf(const sdk::NodeStatus& node) {
  std::vector<std::string> addresses;
  addresses.reserve(node.replicas.size());
  for (const sdk::Downstream& replica : node.replicas) addresses.push_back(replica.address);
  std::ranges::sort(addresses);
  if (node.failover.has_value()) {
    for (const auto& member : node.failover->members) addresses.push_back(member.address);
  }
  return addresses;
}

// Whether it is among them under another name.
bool IsKnown(const std::vector<Member>& members, const Member& member) {
  return member.status.ok() && std::ranges::any_of(members, [&](const Member& known) {
           return known.status.ok() && known.status->run_id == member.status->run_id;
         });
}

}  // namespace

Member AskForStatus(const std::string& address, const sdk::ClientOptions& options) {
  const auto node = sdk::AdminClient::ConnectToNode(address, options);
  if (!node.ok()) return {address, node.status()};
  return {node->address(), node->Status()};
}

absl::StatusOr<std::vector<Member>> DiscoverCluster(const std::string& address,
                                                    const sdk::ClientOptions& options) {
  Member first = AskForStatus(address, options);
  LAPSE_RETURN_IF_ERROR(first.status.status());
  std::vector<Member> members = Climb(std::move(first), options);
  for (size_t next = 0; next < members.size(); ++next) {
    if (!members[next].status.ok()) continue;
    for (const std::string& other : NeighboursOf(*members[next].status)) {
      if (members.size() == kMostMembers || Contains(members, other)) continue;
      Member member = AskForStatus(other, options);
      if (!IsKnown(members, member)) members.push_back(std::move(member));
    }
  }
  return members;
}

uint64_t PendingRecords(const sdk::NodeStatus& replica) {
  const uint64_t received = replica.upstream->received.sequence;
  return received - std::min(received, replica.position.sequence);
}

}  // namespace lapse::cli
