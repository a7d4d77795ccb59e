#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "common/clock.h"
#include "common/random.h"
#include "node/assembly/node.h"
#include "node/exec/gate.h"
#include "storage/expiry/expirer.h"
#include "tests/support/keyspace.h"
#include "tests/support/memory_disk.h"

namespace lapse {

using Words = std::vector<std::string>;

// One thread's connection to a node.
class NodeClient {
 public:
  explicit NodeClient(Node& node) : gate_(node, node.commands()) {}

  // Runs a command and flushes the log, as a server does. The reply is text:
  // "+OK", "-ERR ...", ":1", "(nil)", a string's own bytes, or "*2 first second".
  std::string Run(const Words& command);
  std::string RunWithoutFlush(const Words& command);
  // Nor does it evict afterwards.
  std::string RunInBatch(const Words& command);

  Gate& gate() { return gate_; }
  // A command that leaves it parked has an empty reply, and is to be run again.
  Session& session() { return session_; }

 private:
  Gate gate_;
  Session session_;
};

// A node on a MemoryDisk, with no thread or socket. It does only what it is told to.
class MemoryNode {
 public:
  enum class Role : uint8_t { kPrimary, kReplica };

  // Starts it with `flags` as lapsed takes them. Unrelated primaries need different seeds.
  MemoryNode(const Clock& clock, Role role, Words flags = {}, uint64_t seed = 1);

  // Starts it again as after a kill, which loses what was not flushed. Cut its links first.
  absl::Status Restart();
  absl::Status Restart(Role role, Words flags);
  // The first half of that, which leaves it loading until Node::Load().
  absl::Status Reopen();

  std::string Run(const Words& command) { return client_->Run(command); }
  std::string RunWithoutFlush(const Words& command) { return client_->RunWithoutFlush(command); }

  // What the upkeep and sync threads do each second.
  void Maintain();
  // One turn of the active expiry that every node's I/O threads run.
  void ExpireDueKeys();
  // Runs a replica's applier until it would wait.
  void Apply();

  Keyspace Contents() { return ContentsOf(node_->store()); }
  // What --dump-log prints.
  std::string DumpLog();

  Node& node() { return *node_; }
  Node* operator->() { return node_.get(); }
  Expirer& expirer() { return *expirer_; }
  MemoryDisk& disk() { return disk_; }

 private:
  const Clock& clock_;
  Role role_;
  Words flags_;
  Random seeds_;
  MemoryDisk disk_;
  std::unique_ptr<Node> node_;
  std::unique_ptr<NodeClient> client_;
  std::unique_ptr<Expirer> expirer_;
};

inline constexpr MemoryNode::Role kPrimary = MemoryNode::Role::kPrimary;
inline constexpr MemoryNode::Role kReplica = MemoryNode::Role::kReplica;

}  // namespace lapse
