#include "client/cli/cluster/elections.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/text.h"

namespace lapse::cli {
namespace {

auto FreshnessOf(const sdk::Failover& view) {
  return std::tuple(view.lease_left.has_value(),
                    view.elections.empty() ? 0 : view.elections.back().epoch_number);
}

std::string Headline(const sdk::Failover& view) {
  if (!view.lease_left.has_value()) return "may have a primary or not: no node has a lease in etcd";
  if (view.primary_address.empty()) return "has no primary: " + view.obstacle;
  return "has elected " + view.primary_address;
}

std::string LineOf(const char* title, const std::vector<std::string>& addresses,
                   const std::string& hint) {
  if (addresses.empty()) return "";
  return Printable(absl::StrCat(title, ": ", absl::StrJoin(addresses, ", "), " (", hint, ")")) +
         '\n';
}

std::string FormatMemberStatuses(const sdk::Failover& view) {
  std::vector<std::string> out_of_sync;
  for (const MemberStatus& member : MemberStatusesOf(view)) {
    if (member.registered && !member.in_sync) out_of_sync.push_back(member.address);
  }
  // Until a primary has made a list, any node may win.
  if (view.in_sync_addresses.empty()) out_of_sync.clear();
  const std::string loss = view.max_loss == absl::ZeroDuration()
                               ? "no"
                               : "at most " + absl::FormatDuration(view.max_loss) + " of";
  return LineOf("In sync", view.in_sync_addresses, "a failover loses " + loss + " writes") +
         LineOf("Not in sync", out_of_sync, "cannot be elected before catching up") +
         LineOf("Waiting for", view.awaited_addresses,
                "lapse promote --force ends the wait, and may lose writes") +
         LineOf("Absent", view.absent_addresses,
                view.awaited_addresses.empty() ? "if one is gone for good, run lapse member remove"
                                               : "no lease in etcd");
}

}  // namespace

std::vector<MemberStatus> MemberStatusesOf(const sdk::Failover& view) {
  std::map<std::string, MemberStatus> members;
  for (const sdk::ClusterMember& member : view.members) members[member.address].registered = true;
  for (const std::string& address : view.in_sync_addresses) members[address].in_sync = true;
  for (const std::string& address : view.awaited_addresses) members[address].awaited = true;
  for (const std::string& address : view.absent_addresses) members.try_emplace(address);
  std::vector<MemberStatus> sorted;
  for (auto& [address, member] : members) {
    member.address = address;
    member.primary = address == view.primary_address;
    sorted.push_back(member);
  }
  return sorted;
}

std::string FormatElections(const std::vector<Member>& members, size_t most) {
  const sdk::Failover* view = nullptr;  // The most recent.
  // Nodes may use different members of etcd, and those may differ in their version.
  std::set<std::string> warnings;
  for (const Member& member : members) {
    if (!member.status.ok() || !member.status->failover.has_value()) continue;
    const sdk::Failover& own = *member.status->failover;
    if (view == nullptr || FreshnessOf(own) > FreshnessOf(*view)) view = &own;
    if (!own.etcd_warning.empty()) {
      warnings.insert("Warning: " + Printable(own.etcd_warning) + '\n');
    }
  }
  if (view == nullptr) return "";
  std::string lines =
      '\n' + Printable(absl::StrCat("Cluster ", view->cluster_name, " ", Headline(*view))) + '\n';
  lines += FormatMemberStatuses(*view);
  const std::span elections(view->elections);
  for (const sdk::Election& election : elections.last(std::min(most, elections.size()))) {
    lines += Printable(absl::StrCat(
        absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", election.time, absl::UTCTimeZone()), "  epoch ",
        election.epoch_number, "  ", election.winner, ": ", election.reason));
    lines += '\n';
  }
  return lines + absl::StrJoin(warnings, "");
}

}  // namespace lapse::cli
