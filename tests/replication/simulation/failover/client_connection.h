#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "node/core/connected_client.h"
#include "tests/replication/simulation/failover/checker.h"
#include "tests/replication/simulation/run.h"
#include "tests/support/memory_node.h"

namespace lapse::simulation {

// Whether the node says in ROLE that it is the primary.
bool SaysItIsPrimary(NodeClient& client);

// A client's connection to one node. It makes one request at a time, and tells the checker of each
// reply at the moment when the node would send it.
class ClientConnection {
 public:
  ClientConnection(Run& run, Checker& checker, Node& node, std::string node_name, size_t replicas);

  bool idle() const { return request_.empty(); }
  bool closed() const { return closed_; }
  // These two require idle().
  void SendWrite();
  void SendRead();
  // One turn of the node's thread. A command runs in one, and its reply may leave in a later one.
  void Serve();

 private:
  void Execute();
  void Answer();
  void OnReply(const Words& request, const std::string& reply);

  Run& run_;
  Checker& checker_;
  NodeClient client_;
  ConnectedClient connected_;
  const std::string name_;
  const size_t replicas_;
  // Like Sentinel's clients, it believes that for as long as the connection lasts.
  bool said_primary_ = false;
  bool closed_ = false;
  Words request_;
  std::optional<std::string> reply_;  // Once the request has run.
  bool was_held_ = false;
  size_t write_ = 0;  // Its last.
  Checker::Read read_;
};

}  // namespace lapse::simulation
