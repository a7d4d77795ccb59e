// `lapse status`
#include <algorithm>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/actions.h"
#include "client/cli/cluster.h"
#include "client/cli/errors.h"
#include "client/cli/format.h"
#include "client/cli/json.h"
#include "common/check.h"
#include "common/text.h"

namespace lapse::cli {
namespace {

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
  if (!member.status.ok()) {
    const bool denied = ExitCodeOf(member.status.status()) == kDenied;
    return {member.address, "-", "-", "-", "-", "-", "-", denied ? "access denied" : "no answer"};
  }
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
          StateOf(node) + ChainOf(member, members)};
}

Color ColorOf(const Member& member) {
  if (!member.status.ok() || !member.status->log_error.empty()) return Color::kRed;
  const std::string state = StateOf(*member.status);
  return state == "ready" || state == "streaming" ? Color::kPlain : Color::kYellow;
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

void PrintTable(const std::vector<Member>& members) {
  std::vector<Row> rows = {
      {"NODE", "ROLE", "EPOCH", "SEQUENCE", "PENDING", "LAG", "KEYS", "STATE"}};
  std::vector<Color> colors = {Color::kBold};
  for (const Member& member : members) {
    rows.push_back(RowOf(member, members));
    colors.push_back(ColorOf(member));
  }
  std::cout << FormatTable(rows, colors);
  for (const Member& member : members) {
    if (member.status.ok()) PrintTroubles(member.address, *member.status);
  }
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
