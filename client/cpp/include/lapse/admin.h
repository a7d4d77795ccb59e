#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "lapse/types.h"

namespace lapse::sdk {

namespace internal {
class Connection;
}  // namespace internal

// In both, kUnknown is a value that a newer node has and this SDK does not.
enum class Role : uint8_t { kUnknown, kPrimary, kReplica };
enum class LinkState : uint8_t { kUnknown, kDown, kSyncing, kStreaming };

// A replica's own view of its link to its primary.
struct Upstream {
  // The primary's gRPC address, as HOST:PORT. Empty while etcd names none.
  std::string address;
  LinkState state = LinkState::kUnknown;
  // Why the link is down. Empty while it is up.
  std::string error;
  // The end of the replica's log, which may be ahead of what it has applied.
  Position received;
  // The replica holds all that the primary had this long ago. Unset until it is known.
  std::optional<absl::Duration> lag;
  bool paused = false;
  absl::Duration apply_delay;
  // Reads that found a due key, by what they answered.
  uint64_t due_reads_served = 0;
  uint64_t due_reads_hidden = 0;
};

// A primary's view of one replica.
struct Downstream {
  // The replica's gRPC address, as HOST:PORT.
  std::string address;
  LinkState state = LinkState::kUnknown;
  uint64_t applied_sequence = 0;
  // The age of the oldest record that it has not confirmed as applied. Zero if there is none.
  absl::Duration lag;
  // The replica's `port`.
  uint32_t resp_port = 0;
};

// A node that holds a lease in etcd.
struct ClusterMember {
  // Its gRPC address, as HOST:PORT.
  std::string address;
  std::string run_id;
  uint32_t priority = 0;
};

// How an epoch came to begin.
struct Election {
  uint64_t epoch_number = 0;
  // The gRPC address of its primary.
  std::string winner;
  // One word, such as "lease_lapsed" or "planned": an ElectionCause of the API in lower case.
  std::string cause;
  // For a person.
  std::string reason;
  absl::Time time;
};

// A cluster, as a node last read it from etcd.
struct Failover {
  std::string cluster_name;
  // Empty while there is no primary, and `obstacle` then says why.
  std::string primary_address;
  std::string obstacle;
  std::vector<ClusterMember> members;
  // The last ten, oldest first.
  std::vector<Election> elections;
  // Why the node cannot take part, so that the rest may be old. Empty while it can.
  std::string etcd_error;
  // Of the node's own lease. Unset if it has run out, and a primary then takes no writes.
  std::optional<absl::Duration> lease_left;
  // The last primary and the replicas that keep up with it. Only they win an election.
  std::vector<std::string> in_sync_addresses;
  // The nodes for which an election waits.
  std::vector<std::string> awaited_addresses;
  // Members that hold no lease and have not been removed.
  std::vector<std::string> absent_addresses;
  // The node's `failover-max-loss-ms`.
  absl::Duration max_loss;
  // True on a primary that goes on without etcd, on the promises of its replicas.
  bool leads_by_promises = false;
  // True on the node at `primary_address` while it has no lease, and so calls itself a replica.
  bool lost_lease = false;
  // A known fault of the node's etcd. Empty if there is none.
  std::string etcd_warning;
};

struct NodeStatus {
  Role role = Role::kUnknown;
  // How much of the log the node has applied.
  Position position;
  std::string version;
  // True while the node reads its files or takes a full sync.
  bool loading = false;
  // Held in all databases, due ones included.
  uint64_t keys = 0;
  uint64_t keys_with_deadline = 0;
  // Always 0 on a replica.
  uint64_t expired_keys = 0;
  uint64_t used_memory_bytes = 0;
  // Unset on a primary.
  std::optional<Upstream> upstream;
  // Those that are connected to this node.
  std::vector<Downstream> replicas;
  // Why writes are refused. Empty while the log is healthy.
  std::string log_error;
  // From 0 to 100 while it is loading.
  double loaded_percent = 0;
  bool writes_paused = false;
  // The node's `port`.
  uint32_t resp_port = 0;
  // The same whichever address the node is reached at, and new each time that it starts.
  std::string run_id;
  // Unset without `etcd-endpoints`.
  std::optional<Failover> failover;
  // The paths of the files that hold writes which it had to drop, and their size together.
  std::vector<std::string> set_aside_files;
  uint64_t set_aside_bytes = 0;
  // Those that the node has dropped since it started, and set aside.
  uint64_t set_aside_records = 0;
};

// A node at one moment, and what it counted in the `interval` before.
struct Sample {
  absl::Duration age;
  absl::Duration interval;
  // Unset on a primary, and while it is unknown.
  std::optional<absl::Duration> lag;
  uint64_t used_memory_bytes = 0;
  uint64_t commands = 0;
  uint64_t hits = 0;
  uint64_t misses = 0;
  uint64_t due_reads_served = 0;
  uint64_t due_reads_hidden = 0;
  uint64_t stale_reads_refused = 0;
  uint64_t expired_keys = 0;
  uint64_t evicted_keys = 0;
};

struct WindowBucket {
  // It holds the times above the previous bucket's limit, up to this. Infinite in the last.
  absl::Duration limit;
  uint64_t keys = 0;
};

struct NodeActivity {
  NodeStatus status;
  // False while the node is loading or past its staleness limit.
  bool ready = false;
  // 0 means no limit.
  uint64_t memory_limit_bytes = 0;
  // Oldest first, about one a second.
  std::vector<Sample> samples;
  // How long after their deadlines a replica deleted expired keys, in the last ten minutes.
  std::vector<WindowBucket> inconsistency_window;
  // The addresses of the replicas that left in the last ten minutes.
  std::vector<std::string> departed_replicas;
  // For each connected replica's address, its gRPC port at the host that its link comes from.
  std::multimap<std::string, std::string> link_addresses;
};

struct StepResult {
  // Fewer writes than asked for if no more had been received.
  uint32_t applied = 0;
  // The first 100 records applied, as `lapsed --dump-log` prints them.
  std::vector<std::string> records;
  // Where the replica is now.
  Position position;
};

// A key in which a replica differs from the node that it follows.
struct Difference {
  enum class Kind : uint8_t { kUnknown, kMissing, kExtra, kValue, kDeadline };

  uint32_t database = 0;
  // Its first 256 bytes.
  std::string key;
  Kind kind = Kind::kUnknown;
};

struct Verification {
  // How many keys the followed node had.
  uint64_t compared_keys = 0;
  // It can be false with no key named, if those that differed have since been overwritten.
  bool equal = false;
  // 1000 at most.
  std::vector<Difference> differences;
  bool more_differences = false;
};

// Inspects and steers one node, even while it loads. It connects, copies and fails as Client
// does. Thread-safe.
class AdminClient {
 public:
  static absl::StatusOr<AdminClient> ConnectToNode(std::string_view url = kDefaultUrl,
                                                   const ClientOptions& options = {});

  AdminClient WithTimeout(absl::Duration timeout) const;

  // The node's gRPC address, as HOST:PORT.
  const std::string& address() const;

  // Touches no key, so watching a node with it expires nothing.
  absl::StatusOr<NodeStatus> Status() const;

  // The status, with the samples of the last `span`. A node keeps ten minutes.
  absl::StatusOr<NodeActivity> Activity(absl::Duration span = absl::Minutes(10)) const;

  // The options whose names match a glob.
  absl::StatusOr<std::map<std::string, std::string>> GetOptions(
      std::string_view pattern = "*") const;

  // Changes all the options or none. INVALID_ARGUMENT names the one at fault.
  absl::Status SetOptions(const std::map<std::string, std::string>& options) const;

  // Makes a primary's writes wait, and stops its expiry and eviction, so that the position that
  // this returns stays its last. The pause ends after `duration`, which is an hour at most, or with
  // a change of role. Zero ends it now. FAILED_PRECONDITION on a replica.
  absl::StatusOr<Position> PauseWrites(absl::Duration duration) const;

  // Has the node dial HOST:PORT as it would to follow that address, and returns the `run_id` of the
  // node that answers. FAILED_PRECONDITION says why none does.
  absl::StatusOr<std::string> Reach(const std::string& address) const;

  // Makes the node the primary of its etcd cluster, and loses no write. It has `wait`, on top of
  // the timeout, to catch up, and then the call is ABORTED. With `force`, it also wins an election
  // that is waiting for a node with more data. FAILED_PRECONDITION says why it cannot be promoted.
  absl::StatusOr<Position> Promote(absl::Duration wait = absl::Seconds(10),
                                   bool force = false) const;

  // Makes the node's etcd cluster forget the member with this gRPC address, which has stopped for
  // good. NOT_FOUND if there is none. FAILED_PRECONDITION if it is registered, or if there is no
  // primary and it may hold writes that no registered member has.
  absl::Status RemoveMember(std::string_view address) const;

  // The calls below fail with FAILED_PRECONDITION on a primary.

  // Compares a replica's keys, values and deadlines with those of the node that it follows, while
  // writes go on. It reads all the data, so allow for that in the timeout. FAILED_PRECONDITION if
  // the replica is paused, and UNAVAILABLE if it is not streaming.
  absl::StatusOr<Verification> Verify() const;

  // Stops a replica from applying records, and returns where it stopped. It goes on receiving
  // them and serving reads.
  absl::StatusOr<Position> PauseReplica() const;

  // Applies the next writes that a paused replica has received. A write is all the records of
  // one command, or one expiry. Requires a `count` of at least 1.
  absl::StatusOr<StepResult> StepReplica(uint32_t count = 1) const;

  absl::Status ResumeReplica() const;

 private:
  AdminClient(std::shared_ptr<internal::Connection> connection, absl::Duration timeout);

  std::shared_ptr<internal::Connection> connection_;
  absl::Duration timeout_;
};

}  // namespace lapse::sdk
