// `lapse status`
#include <algorithm>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/cli/cluster/cluster.h"
#include "client/cli/cluster/elections.h"
#include "client/cli/commands/actions.h"
#include "client/cli/terminal/format.h"
#include "client/cli/terminal/json.h"
#include "client/cli/terminal/member_state.h"
#include "common/check.h"

namespace lapse::cli {
namespace {

constexpr size_t kElectionsShown = 5;

// Names the replica that `member` follows, if it is chained.
std::string ChainOf(const Member& member, const std::vector<Member>& members) {
  for (const Member& above : members) {
    if (!above.status.ok() || above.status->role != sdk::Role::kReplica) continue;
    if (std::ranges::count(above.status->replicas, member.address, &sdk::Downstream::address) > 0) {
      return ", via " + above.address;
    }
  }
  return "";
}

Row RowOf(const Member& member, const std::vector<Member>& members) {
  if (!member.status.ok()) return {member.address, "-", "-", "-", "-", "-", "-", StateOf(member)};
  const sdk::NodeStatus& node = *member.status;
  std::string pending = "-";
  std::string lag = "-";
  if (const auto& link = node.upstream; link.has_value()) {
    pending = absl::StrCat(PendingRecords(node));
    lag = link->lag.has_value() ? FormatMillis(*link->lag) : "unknown";
  }
  return {member.address,
          NameOfRole(node.role),
          absl::StrCat(node.position.epoch_number),
          absl::StrCat(node.position.sequence),
          pending,
          lag,
          absl::StrCat(node.keys),
          StateOf(member) + ChainOf(member, members)};
}

void PrintTable(const std::vector<Member>& members) {
  std::vector<Row> rows = {
      {"NODE", "ROLE", "EPOCH", "SEQUENCE", "PENDING", "LAG", "KEYS", "STATE"}};
  std::vector<Color> colors = {Color::kBold};
  for (const Member& member : members) {
    rows.push_back(RowOf(member, members));
    colors.push_back(ColorOf(member));
  }
  std::cout << FormatTable(rows, colors);
  for (const Member& member : members) std::cout << TroublesOf(member);
  std::cout << FormatElections(members, kElectionsShown);
}

}  // namespace

absl::Status ShowStatus(const Arguments& arguments) {
  LAPSE_ASSIGN_OR_RETURN(const auto members, DiscoverCluster(arguments.address, arguments.client));
  if (arguments.json()) {
    std::cout << ClusterAsJson(members);
  } else {
    PrintTable(members);
  }
  absl::Status first_error;
  for (const Member& member : members) first_error.Update(member.status.status());
  return first_error;
}

}  // namespace lapse::cli
