#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/histogram.h"
#include "storage/keyspace/store.h"

namespace lapse {

class Node;
namespace v1 {
class Failover;
}

// What a node measures, at one moment. Counts run from its start or the last CONFIG RESETSTAT,
// and histograms from its start.
struct Reading {
  // Each is empty while it is unknown.
  struct Lag {
    std::optional<absl::Duration> time;
    std::optional<uint64_t> records;
    std::optional<uint64_t> bytes;
  };
  // A replica's view of the node that it follows. Its lag is behind the primary, also in a chain.
  struct Upstream {
    // Connected, and not in a full sync.
    bool link_up = false;
    bool paused = false;
    Lag lag;
  };
  // This node's view of a replica that follows it. Its lag is unknown during a full sync.
  struct Replica {
    std::string address;
    Lag lag;
    absl::Duration silence;
  };
  struct Syncs {
    uint64_t full = 0;
    uint64_t partial = 0;
  };
  struct CommandCalls {
    std::string_view name;
    uint64_t calls = 0;
  };

  struct Elections {
    std::string cause;
    uint64_t count = 0;
  };
  // Of an etcd cluster, as this node last read it.
  struct Member {
    bool registered = false;
    bool in_sync = false;
    bool awaited = false;
  };

  int64_t started_at_unix_ms = 0;
  bool loading = false;
  absl::Status readiness;
  uint64_t epoch = 0;
  uint64_t applied_sequence = 0;

  std::optional<Upstream> upstream;  // Empty on a primary.
  std::vector<Replica> replicas;     // One for each address, in their order.
  Syncs syncs_served;
  Syncs syncs_received;

  std::vector<Elections> elections;       // Every cause that there is.
  std::map<std::string, Member> members;  // By address.
  bool leads_by_promises = false;
  bool etcd_failing = false;
  bool primary_missing = false;
  uint64_t set_aside_records = 0;
  uint64_t set_aside_files = 0;
  uint64_t set_aside_bytes = 0;

  Histogram inconsistency_window;
  Histogram expiry_delay;
  StoreCounters store;
  uint64_t stale_reads_refused = 0;
  uint64_t keys = 0;
  uint64_t expiring_keys = 0;

  size_t memory_used_bytes = 0;
  size_t memory_limit_bytes = 0;  // 0 if there is none.
  size_t memory_resident_bytes = 0;

  uint64_t log_size_bytes = 0;
  bool log_writable = false;
  Histogram log_fsync;

  std::vector<CommandCalls> commands;  // Every command that there is.
  uint64_t command_calls = 0;          // Their sum.
  uint64_t command_errors = 0;
  Histogram command_duration;
  size_t connected_clients = 0;
};

// Its cost does not grow with the number of keys. Requires: no stripe is held.
Reading ReadNode(Node& node);

// What the node knows of its cluster's elections, and of its own part in them.
v1::Failover ReportFailover(Node& node);

// Why the node should be sent no reads, if so. It waits for no command.
absl::Status CheckReady(Node& node);

// Of this process.
size_t ResidentBytes();

}  // namespace lapse
