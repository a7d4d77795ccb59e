#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <string>

#include "tests/replication/simulation/chronicle.h"
#include "tests/replication/simulation/run.h"
#include "tests/support/manual_clock.h"
#include "tests/support/memory_link.h"
#include "tests/support/memory_node.h"

namespace lapse::simulation {

// A connection, and the request that it waits on, if any.
struct Client {
  explicit Client(Node& node) : connection(node) {}

  NodeClient connection;
  Words parked;
  absl::Duration arrived_at;
  // A write that has run, and whose reply waits for the log.
  std::optional<Place> unanswered;
};

// A node with its own clock and disk, its clients, and its link to the node that it follows.
class Machine {
 public:
  // It draws its options. With no `upstream` it is a primary.
  Machine(Run& run, Chronicle& chronicle, std::string name, Machine* upstream);

  // Adds a primary's new data to the chronicle, and holds all other data against that.
  // Call it after everything that the node does.
  void Check();
  // Notes that a client has been told of this write, so that it must survive.
  void OnAcknowledged(Place write);

  // Each is one turn of a thread of lapsed.
  void SyncLog();
  void Compact();
  void Apply();
  // These return what ended the link, if anything did.
  absl::Status Connect();
  absl::Status Send();
  absl::Status Deliver(size_t max_bytes);

  // Begins a verification, or takes its result. True if one has just succeeded.
  bool Verify();
  // REPLICAOF, or with null REPLICAOF NO ONE. False if the role stays.
  bool Follow(Machine* upstream);
  // Kills the node, and starts it as a replica of `upstream` or else as a primary. If that is the
  // role that it had, it gets its old flags and must keep the role by itself.
  // Requires: the links of its own replicas are cut.
  void Crash(bool loses_power, Machine* upstream);
  void Configure(const std::string& option, const std::string& value);

  const std::string& name() const { return name_; }
  ManualClock& clock() { return clock_; }
  MemoryNode& memory_node() { return node_; }
  Node& node() { return node_.node(); }
  std::list<Client>& clients() { return clients_; }
  // Both are null on a primary.
  Machine* upstream() const { return upstream_; }
  MemoryLink* link() { return link_ ? &*link_ : nullptr; }
  void CutLink();
  // The end of what reads can see.
  Place place() { return PlaceOf(node_->applied_sequence()); }
  uint64_t newest_epoch_id();
  // False from a start or a REPLICAOF until the node that it follows has answered.
  bool knows_its_primary() const { return upstream_ == nullptr || answered_; }

 private:
  Place PlaceOf(uint64_t sequence);
  // As an operator does it, while the node is stopped.
  void ConfigureRole(bool replica);
  absl::Status Restart();
  void BeginRole(Machine* upstream);
  absl::Status CheckLinkError(const absl::Status& status);

  Run& run_;
  Chronicle& chronicle_;
  const std::string name_;
  const std::string fsync_policy_;
  const Words flags_;
  ManualClock clock_;
  MemoryNode node_;
  std::list<Client> clients_;
  Machine* upstream_ = nullptr;
  std::optional<MemoryLink> link_;
  // The port in its `replicaof` flag, or 0 if it has none.
  int configured_port_ = 0;
  // A change of role has failed, and the disk may have refused to take it back.
  bool role_in_doubt_ = false;
  bool answered_ = false;
  bool verifying_ = false;
  bool was_syncing_ = false;
  // While it is a primary: its epoch, as far as the chronicle has it.
  std::optional<Place> chronicled_;
  Place survives_kill_;
  Place survives_power_loss_;
};

}  // namespace lapse::simulation
