// Finds the nodes of a cluster by what each says of its neighbours, and puts them in one tree.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace lapse {

// What is known of the node at one address.
struct NodeReport {
  std::string address;
  bool answering = false;
  // The rest is from its last answer, and empty if it has given none.
  std::string run_id;
  std::string upstream;
  std::vector<std::string> replicas;
  std::vector<std::string> departed_replicas;
  std::vector<std::string> members;  // Those that etcd lists. In an election there are no links.
};

// Bounds a search, whatever the nodes say.
inline constexpr size_t kMostClusterNodes = 256;

// A search, breadth first. Its callers differ in how they ask a node, and in how long they wait.
struct ClusterWalk {
  // One for each address that `first` leads to, in the order found.
  std::vector<NodeReport> From(const std::string& first);

  std::function<NodeReport(const std::string& address)> ask;
  // Optional. It comes before `ask`, so that the calls to several nodes can overlap.
  std::function<void(const std::string& address)> on_found;
  // The upstream of each replica that is known already. A node that has restarted does not know of
  // the replicas that have yet to return.
  std::map<std::string, std::string> upstreams;
  size_t most_nodes = kMostClusterNodes;
  bool truncated = false;  // Set if there were more.
};

// Indexes are those of the reports.
struct TreePlace {
  size_t index = 0;
  std::optional<size_t> parent;
  size_t depth = 0;
};

// Each node once, however many addresses it has, and followed by its replicas in the order of
// their addresses. Of a node's reports the first that answers is kept. A ring is cut anywhere.
std::vector<TreePlace> ArrangeTree(std::span<const NodeReport> reports);

}  // namespace lapse
