#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>

#include "node/failover/board.h"
#include "node/failover/elector.h"
#include "tests/replication/simulation/failover/etcd_model.h"
#include "tests/support/manual_clock.h"
#include "tests/support/memory_link.h"
#include "tests/support/memory_node.h"

namespace lapse::simulation {

inline constexpr absl::Duration kLeaseTime = absl::Seconds(2);
// The slowest is just within what the docs allow.
inline constexpr std::array kClockRates{0.901, 1.0, 1.1};

// A record, and the epoch that wrote it.
struct Authorship {
  uint64_t epoch_id = 0;
  uint64_t sequence = 0;
};

// A machine whose node takes its role from etcd. The cluster gives its threads their turns.
struct Host {
  // Each lasts until that time.
  struct Faults {
    absl::Duration down;
    absl::Duration frozen;
    absl::Duration cut_from_peers;
    absl::Duration failing_disk;
    absl::Duration hung_disk;
  };
  struct Connection {
    explicit Connection(Node& node) : client(node) {}

    NodeClient client;
    Words parked;
    absl::Duration sent_at;
    size_t write = 0;  // Its last, by its number in the ledger.
    bool unanswered = false;
  };

  // `wait` is called inside its calls to etcd.
  Host(Run& owner, EtcdModel& etcd, int number, absl::Duration election_wait,
       const std::function<void(Host&, absl::Duration)>& wait);

  Node& node() { return memory.node(); }
  bool awake() const { return running && run.now() >= faults.frozen; }
  bool loaded() { return running && node().started(); }
  // Whether it takes writes, or would once its log or a pause allowed.
  bool leads() { return running && !node().is_replica() && node().lease().held(); }
  bool Holds(Authorship record);
  // Whether the record is in its history, though its log may not have come as far.
  bool Expects(Authorship record);
  // What --dump-log prints of all its set-aside files.
  std::string DumpSetAside();

  // The node is loading until Load().
  void Start();
  void Load();
  // Requires: `in_elector` is false, and the links to it are cut.
  void Kill();
  // As on SIGTERM, once the replicas have been sent the rest of the log. It requires the same.
  void Stop();
  // Does nothing while it is down.
  void Configure(const std::string& option, int64_t value);
  void WakeElector();
  void StepElector();
  // Updates `stored_origin`.
  void NoteData();

  Run& run;
  const std::string name;
  const int64_t grpc_port;
  const bool durable;
  double clock_rate;
  int priority;
  Faults faults;
  ManualClock clock;
  MemoryNode memory;
  EtcdLine line;
  // The id of the first epoch of its records, or 0 if it has none.
  uint64_t stored_origin = 0;

  // The rest ends with a run of the node.
  bool running = false;
  std::optional<Elector> elector;
  bool in_elector = false;
  absl::Duration elector_due_at;
  std::optional<FailoverBoard::Request> wish;
  absl::Duration wish_until;
  std::deque<Connection> connections;
  Host* upstream = nullptr;
  std::optional<MemoryLink> link;
  // It has been a primary, or has had a stream from one.
  bool has_served = false;
};

}  // namespace lapse::simulation
