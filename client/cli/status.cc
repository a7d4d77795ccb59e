// `lapse status`
#include <algorithm>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/actions.h"
#include "client/cli/cluster.h"
#include "client/cli/format.h"
#include "common/check.h"
#include "common/text.h"

namespace lapse::cli {
namespace {

const char* NameOf(sdk::Role role) {
  if (role == sdk::Role::kPrimary) return "primary";
  return role == sdk::Role::kReplica ? "replica" : "unknown";
}

const char* NameOf(sdk::LinkState state) {
  if (state == sdk::LinkState::kStreaming) return "streaming";
  if (state == sdk::LinkState::kSyncing) return "syncing";
  return state == sdk::LinkState::kDown ? "link down" : "link unknown";
}

std::string StateOf(const sdk::NodeStatus& node) {
  std::string loading = absl::StrFormat("loading %.0f%%", node.loaded_percent);
  if (!node.upstream.has_value()) {
    if (node.loading) return loading;
    if (!node.log_error.empty()) return "log failing";
    return node.writes_paused ? "writes paused" : "ready";
  }
  const sdk::Upstream& link = *node.upstream;
  std::string state = NameOf(link.state);
  if (node.loading) state += ", " + loading;
  if (link.paused) state += ", paused";
  if (link.apply_delay > absl::ZeroDuration()) {
    state += ", delay " + absl::FormatDuration(link.apply_delay);
  }
  return state;
}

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
  if (!member.status.ok()) return {member.address, "-", "-", "-", "-", "-", "-", "no answer"};
  const sdk::NodeStatus& node = *member.status;
  std::string pending = "-";
  std::string lag = "-";
  if (const auto& link = node.upstream; link.has_value()) {
    pending = absl::StrCat(link->received.sequence -
                           std::min(link->received.sequence, node.position.sequence));
    lag = link->lag.has_value() ? FormatMillis(*link->lag) : "unknown";
  }
  return {member.address,
          NameOf(node.role),
          absl::StrCat(node.position.epoch_number),
          absl::StrCat(node.position.sequence),
          pending,
          lag,
          absl::StrCat(node.keys),
          StateOf(node) + ChainOf(member, members)};
}

void PrintTroubles(const std::string& address, const sdk::NodeStatus& node) {
  if (!node.log_error.empty()) {
    std::cout << Printable(address + " cannot write its log: " + node.log_error) << '\n';
  }
  if (const auto& link = node.upstream; link.has_value() && !link->error.empty()) {
    std::cout << Printable(address + " cannot follow " + link->address + ": " + link->error)
              << '\n';
  }
}

}  // namespace

absl::Status ShowStatus(const Arguments& arguments) {
  LAPSE_ASSIGN_OR_RETURN(const auto members, DiscoverCluster(arguments.url, arguments.client));
  std::vector<Row> rows = {
      {"NODE", "ROLE", "EPOCH", "SEQUENCE", "PENDING", "LAG", "KEYS", "STATE"}};
  for (const Member& member : members) rows.push_back(RowOf(member, members));
  std::cout << FormatTable(rows);

  absl::Status first_error;
  for (const Member& member : members) {
    if (member.status.ok()) PrintTroubles(member.address, *member.status);
    first_error.Update(member.status.status());
  }
  return first_error;
}

}  // namespace lapse::cli
