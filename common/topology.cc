#include "common/topology.h"

#include <algorithm>
#include <map>
#include <string_view>

namespace lapse {
namespace {

using Parents = std::vector<std::optional<size_t>>;

// For each address, the report that stands for its node.
std::map<std::string_view, size_t> MergeAliases(std::span<const NodeReport> reports) {
  std::map<std::string_view, size_t> by_run_id;
  for (size_t index = 0; index < reports.size(); ++index) {
    size_t& kept = by_run_id.emplace(reports[index].run_id, index).first->second;
    if (reports[index].answering && !reports[kept].answering) kept = index;
  }
  std::map<std::string_view, size_t> by_address;
  for (size_t index = 0; index < reports.size(); ++index) {
    const NodeReport& node = reports[index];
    by_address.emplace(node.address, node.run_id.empty() ? index : by_run_id[node.run_id]);
  }
  return by_address;
}

// A node's own word counts most, then that of a node that it is linked to, then of one that it
// left.
Parents FindParents(std::span<const NodeReport> reports,
                    const std::map<std::string_view, size_t>& nodes) {
  Parents parents(reports.size());
  for (const auto list : {&NodeReport::departed_replicas, &NodeReport::replicas}) {
    for (const NodeReport& above : reports) {
      for (const std::string& address : above.*list) {
        const auto below = nodes.find(address);
        if (below != nodes.end()) parents[below->second] = nodes.at(above.address);
      }
    }
  }
  for (size_t index = 0; index < reports.size(); ++index) {
    if (reports[index].run_id.empty()) continue;
    const auto above = nodes.find(reports[index].upstream);
    parents[index] = above == nodes.end() ? std::nullopt : std::optional(above->second);
  }
  return parents;
}

// Moves a node, and all below it, from `waiting` to `tree`.
void Descend(const TreePlace& place, const Parents& parents, std::vector<size_t>& waiting,
             std::vector<TreePlace>& tree) {
  std::erase(waiting, place.index);
  tree.push_back(place);
  const auto is_child = [&](size_t index) { return parents[index] == place.index; };
  for (auto child = std::ranges::find_if(waiting, is_child); child != waiting.end();
       child = std::ranges::find_if(waiting, is_child)) {
    Descend({*child, place.index, place.depth + 1}, parents, waiting, tree);
  }
}

}  // namespace

std::vector<NodeReport> ClusterWalk::From(const std::string& first) {
  std::vector<std::string> found = {first};
  const auto add = [&](const std::string& address) {
    if (address.empty() || std::ranges::count(found, address) > 0) return;
    truncated = found.size() == most_nodes;
    if (truncated) return;
    found.push_back(address);
    if (on_found) on_found(address);
  };
  std::vector<NodeReport> reports;
  while (reports.size() < found.size()) {
    const NodeReport& node = reports.emplace_back(ask(found[reports.size()]));
    add(node.upstream);
    std::ranges::for_each(node.replicas, add);
    std::ranges::for_each(node.departed_replicas, add);
    std::ranges::for_each(node.members, add);
    for (const auto& [replica, upstream] : upstreams) {
      if (upstream == node.address) add(replica);
    }
  }
  return reports;
}

std::vector<TreePlace> ArrangeTree(std::span<const NodeReport> reports) {
  const std::map<std::string_view, size_t> nodes = MergeAliases(reports);
  const Parents parents = FindParents(reports, nodes);
  std::vector<size_t> waiting;
  for (const auto& [address, index] : nodes) {
    if (reports[index].address == address) waiting.push_back(index);
  }
  std::vector<TreePlace> tree;
  while (!waiting.empty()) {
    // This many steps reach a root, or else a node of a ring.
    size_t top = waiting.front();
    for (size_t step = 0; step < parents.size() && parents[top]; ++step) top = *parents[top];
    Descend({top}, parents, waiting, tree);
  }
  return tree;
}

}  // namespace lapse
