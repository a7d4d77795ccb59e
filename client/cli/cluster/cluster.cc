#include "client/cli/cluster/cluster.h"

#include <algorithm>
#include <map>
#include <set>

#include "common/check.h"

namespace lapse::cli {

Member AskForStatus(const std::string& address, const sdk::ClientOptions& options) {
  const auto node = sdk::AdminClient::ConnectToNode(address, options);
  if (!node.ok()) return {address, node.status()};
  return {node->address(), node->Status()};
}

NodeReport ReportOf(const Member& member) {
  if (!member.status.ok()) return {member.address};
  const sdk::NodeStatus& node = *member.status;
  NodeReport report{member.address, true, node.run_id};
  if (node.upstream.has_value()) report.upstream = node.upstream->address;
  for (const sdk::Downstream& replica : node.replicas) report.replicas.push_back(replica.address);
  std::ranges::sort(report.replicas);
  if (node.failover.has_value()) {
    for (const auto& each : node.failover->members) report.members.push_back(each.address);
  }
  return report;
}

absl::StatusOr<std::vector<Member>> DiscoverCluster(const std::string& address,
                                                    const sdk::ClientOptions& options) {
  std::map<std::string, Member> answers;
  const auto ask = [&](const std::string& node) -> const Member& {
    if (!answers.contains(node)) answers[node] = AskForStatus(node, options);
    return answers[node];
  };
  LAPSE_RETURN_IF_ERROR(ask(address).status.status());

  ClusterWalk up;
  ClusterWalk down;
  up.ask = [&](const std::string& node) {
    down.upstreams[node] = ReportOf(ask(node)).upstream;
    return NodeReport{.address = node, .upstream = down.upstreams[node]};
  };
  std::vector<Member> members;
  std::set<std::string> run_ids;  // A node may answer at several addresses.
  down.ask = [&](const std::string& node) {
    NodeReport report = ReportOf(ask(node));
    if (!report.answering || run_ids.insert(report.run_id).second) members.push_back(ask(node));
    // It is known by now, and its replica's name for it may not work from here.
    report.upstream.clear();
    return report;
  };
  down.From(up.From(address).back().address);
  return members;
}

uint64_t PendingRecords(const sdk::NodeStatus& replica) {
  const uint64_t received = replica.upstream->received.sequence;
  return received - std::min(received, replica.position.sequence);
}

}  // namespace lapse::cli
