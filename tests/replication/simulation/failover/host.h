#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <list>
#include <optional>
#include <string>

#include "node/failover/election_status.h"
#include "node/failover/elector.h"
#include "tests/replication/simulation/failover/client_connection.h"
#include "tests/replication/simulation/failover/etcd_model.h"
#include "tests/support/manual_clock.h"
#include "tests/support/memory_node.h"

namespace lapse::simulation {

inline constexpr absl::Duration kLeaseTime = absl::Seconds(2);
// The slowest is just within what the docs allow.
inline constexpr std::array kClockRates{0.901, 1.0, 1.1};

// What all hosts of a cluster are given.
struct ClusterSettings {
  absl::Duration election_wait;
  absl::Duration max_loss;
};

// A machine whose node takes its role from etcd. The cluster gives its threads their turns.
struct Host {
  // Each lasts until that time.
  struct Faults {
    absl::Duration down;
    absl::Duration frozen;
    absl::Duration failing_disk;
    absl::Duration hung_disk;
    absl::Duration stalled_applier;
  };

  // `wait` is called inside its calls to etcd.
  Host(Run& owner, EtcdModel& etcd, int number, const ClusterSettings& settings,
       const std::function<void(Host&, absl::Duration)>& wait);

  Node& node() { return memory.node(); }
  bool awake() const { return running && run.now() >= faults.frozen; }
  bool disk_answers() const { return run.now() >= faults.hung_disk; }
  // Whether a fault or its priority may keep it from winning an election.
  bool IsTroubled();
  bool loaded() { return running && node().started(); }
  // Whether it takes writes, or would once its log or a pause allowed.
  bool leads() { return running && !node().is_replica() && node().lease().held(); }
  // What KEYS shows to a client that will read a replica.
  std::string ListKeys();
  // What --dump-log prints of all its set-aside files.
  std::string DumpSetAside();

  // The node is loading until Load().
  void Start();
  void Load();
  // Requires: `in_elector` is false, and its streams are closed.
  void Kill();
  // As on SIGTERM, once the replicas have been sent the rest of the log. It requires the same.
  void Stop();
  // Requires: it is down.
  void LosePower();
  // Gives the node `priority` and `apply_delay_ms`, as each start does too.
  void Configure();
  // Writes and compacts so much at once that no replica can resume.
  void OverrunBacklog();
  // Renames a new value from where a snapshot has yet to come to where it has been, and edits it.
  void RenameToFirstStripe();
  // As `lapse promote` does, until that time. Requires: it is running.
  void Wish(v1::Wish kind, absl::Duration until);
  void WakeElector();
  void StepElector();

  Run& run;
  const std::string name;
  const uint32_t grpc_port;
  const bool durable;
  double clock_rate;
  int priority;
  int64_t apply_delay_ms;
  Faults faults;
  ManualClock clock;
  MemoryNode memory;
  EtcdLine line;
  // A copy of its files from some earlier time.
  MemoryDisk::Image old_files;
  // A fault may have taken data from it, and it has not loaded its files since.
  bool harmed = false;

  // The rest ends with a run of the node.
  bool running = false;
  bool stopping = false;
  std::optional<Elector> elector;
  bool in_elector = false;
  absl::Duration elector_due_at;
  std::optional<ElectionStatus::Request> wish;
  absl::Duration wish_until;
  std::list<ClientConnection> connections;
  // The last epoch in which its keys were shown to the checker.
  uint64_t listed_epoch = 0;
  // The host that its role thread has it follow.
  Host* upstream = nullptr;
  bool linked = false;
  absl::Duration retry;
  absl::Duration dials_at;
  bool refuses_wipe = false;
  bool began_sync = false;  // Since the faults were last drawn.
};

}  // namespace lapse::simulation
