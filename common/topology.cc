#include "common/topology.h"

#include <algorithm>
#include <map>
#include <string_view>

namespace lapse {
namespace {

using Parents = std::vector<std::optional<size_t>>;

// For each address, the sighting that stands for its node.
std::map<std::string_view, size_t> MergeAliases(std::span<const Sighting> sightings) {
  std::map<std::string_view, size_t> by_run_id;
  for (size_t index = 0; index < sightings.size(); ++index) {
    size_t& kept = by_run_id.emplace(sightings[index].run_id, index).first->second;
    if (sightings[index].answering && !sightings[kept].answering) kept = index;
  }
  std::map<std::string_view, size_t> by_address;
  for (size_t index = 0; index < sightings.size(); ++index) {
    const Sighting& node = sightings[index];
    by_address.emplace(node.address, node.run_id.empty() ? index : by_run_id[node.run_id]);
  }
  return by_address;
}

// A node's own word counts most, then that of a node that it is linked to, then of one that it
// left.
Parents FindParents(std::span<const Sighting> sightings,
                    const std::map<std::string_view, size_t>& nodes) {
  Parents parents(sightings.size());
  for (const auto list : {&Sighting::departed_replicas, &Sighting::replicas}) {
    for (const Sighting& above : sightings) {
      for (const std::string& address : above.*list) {
        const auto below = nodes.find(address);
        if (below != nodes.end()) parents[below->second] = nodes.at(above.address);
      }
    }
  }
  for (size_t index = 0; index < sightings.size(); ++index) {
    if (sightings[index].run_id.empty()) continue;
    const auto above = nodes.find(sightings[index].upstream);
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

std::vector<TreePlace> ArrangeTree(std::span<const Sighting> sightings) {
  const std::map<std::string_view, size_t> nodes = MergeAliases(sightings);
  const Parents parents = FindParents(sightings, nodes);
  std::vector<size_t> waiting;
  for (const auto& [address, index] : nodes) {
    if (sightings[index].address == address) waiting.push_back(index);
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
