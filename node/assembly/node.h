#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "common/clock.h"
#include "common/mutex.h"
#include "lapse/v1/common.pb.h"
#include "node/auth/password.h"
#include "node/config/option_table.h"
#include "node/config/options.h"
#include "node/core/counters.h"
#include "node/core/links.h"
#include "node/core/role_file.h"
#include "node/core/session.h"
#include "node/core/slow_log.h"
#include "node/core/task_queue.h"
#include "replication/journal/compactor.h"
#include "replication/journal/journal.h"
#include "replication/stream/applier.h"
#include "replication/stream/primary_clock.h"
#include "storage/eviction/upkeep.h"
#include "storage/keyspace/store.h"

namespace lapse {

namespace scripts {
class Engine;
}
class Broker;
class ClientList;
class ElectionStatus;
class Sentinel;
struct SentinelPort;

// The options that are read too often to take a lock for.
struct LiveOptions {
  std::atomic<ExpireMode> expire_mode;
  std::atomic<int> hz;
  std::atomic<size_t> max_clients;
  std::atomic<size_t> max_bulk_bytes;
  std::atomic<size_t> query_buffer_bytes;
  std::atomic<size_t> reply_buffer_bytes;
  std::atomic<size_t> max_reply_bytes;
  std::atomic<size_t> subscription_bytes;
  std::atomic<int64_t> idle_timeout_s;
  std::atomic<int64_t> keepalive_s;
  std::atomic<int64_t> max_staleness_ms;
  std::atomic<int64_t> read_wait_ms;
  std::atomic<bool> serve_stale_data;
  std::atomic<bool> announced;
  std::atomic<size_t> min_replicas;
  std::atomic<int64_t> min_replicas_max_lag_s;
  std::atomic<int64_t> slow_us;
  std::atomic<bool> track_latency;
};

// The state that a server's threads share. It has no thread or socket of its
// own, so a test can drive it by hand. Thread-safe.
class Node {
 public:
  // What the node asks of whoever runs it. Set them before any thread starts.
  struct Hooks {
    std::function<void()> shut_down = [] {};
    // Active expiry or eviction may have work sooner than it thought.
    std::function<void()> wake_expiry = [] {};
  };

  // They are drawn apart, since clients see the one and must not learn the other.
  struct Seeds {
    uint64_t epoch_id;
    uint64_t hash;
  };

  Node(const Options& options, Disk& disk, const Clock& clock, Seeds seeds);
  ~Node();

  // Claims `dir`, and finds the role that it keeps. It is quick.
  absl::Status Open();
  // Reads the files, and takes up the role. Until it returns, loading() is true.
  absl::Status Load(const std::stop_token& stop);
  // Call every second, and when chores() wakes, from one thread. Once the node has
  // started, its log, its compactor and its applier each want a thread too.
  void Maintain();
  TaskQueue& chores() { return chores_; }

  // Follows `primary`, or becomes a primary if there is none. Requires: the node
  // has started, and no Receiver exists. So whoever owns that runs role_changes().
  absl::Status ChangeRole(const std::optional<PrimaryAddress>& primary);
  // These two are for elections, and require the same. The first begins the elected epoch. The
  // second follows no one, and makes the data whole if a full sync was under way.
  absl::Status Lead(uint64_t epoch_number);
  absl::Status StandBy();
  // Goes back to the files if a full sync was under way. Requires: no stream is open.
  absl::Status DropUnfinishedSync();
  TaskQueue& role_changes() { return role_changes_; }
  // True from a REPLICAOF until the node has synced.
  std::atomic<bool>& may_be_wiped() { return may_be_wiped_; }

  // Once this returns, nothing is appended to the log for `duration`. Zero ends a pause.
  absl::Status PauseWrites(absl::Duration duration);
  bool writes_paused() const;
  // The same for a change of role, and with no time limit.
  void HoldWrites(bool held);
  bool holds_writes() const { return holds_writes_; }
  // Catches up with a log that has failed or healed, with the end of a pause, and with the lease.
  void RefreshDuePolicy();
  // Call it before each batch of work, so that a node that has just woken up acts as no primary.
  // Requires: no stripe is held.
  void CheckLease(absl::Duration now) {
    if (!lease().endless() && lacks_lease() != (now >= lease().until())) RefreshDuePolicy();
  }
  // As of the last check.
  bool lacks_lease() const { return lacks_lease_.load(std::memory_order_relaxed); }
  // It has taken writes as the primary, and another may have replaced it. As of the last check.
  bool has_lost_lease() const { return lacks_lease() && !is_replica() && has_led_; }
  bool HasEnoughReplicas() {
    const size_t wanted = live_options_.min_replicas.load(std::memory_order_relaxed);
    if (wanted == 0) return true;
    if (in_sync().synchronous()) return in_sync().listed_replicas() >= wanted;
    return links_.HasGoodReplicas(wanted,
                                  absl::Seconds(live_options_.min_replicas_max_lag_s.load()));
  }
  // Whether replies that speak of these records may be sent.
  bool CanSendReply(const ReplyBarrier& barrier) const {
    const Log& log = journal_.log();
    const uint64_t kept_sequence = std::max(barrier.written_sequence, barrier.replicated_sequence);
    // A primary syncs its log before it becomes a replica.
    return is_replica() || (log.HasCommitted(kept_sequence) &&
                            (log.HasCommitted(barrier.seen_sequence) || log.failing()) &&
                            journal_.in_sync().Allows(kept_sequence));
  }
  // Whether they must never be, since another primary may lack their writes. Ask after
  // CanSendReply().
  bool LostLeaseSinceWrite(const ReplyBarrier& barrier) const {
    return barrier.epoch_number != 0 &&
           (!journal_.lease().Covers(barrier.epoch_number) ||
            journal_.in_sync().LacksReplicasFor(barrier.written_sequence));
  }

  bool uses_etcd() const { return !journal_.lease().endless(); }
  // Whether it tells others that it is the primary.
  bool is_primary() const { return !is_replica() && journal_.lease().held(); }
  // Empty if it is. A primary without its lease shows as a replica of no node.
  std::optional<PrimaryAddress> ShownPrimary() const;
  bool is_replica() const { return is_replica_.load(std::memory_order_acquire); }
  bool started() const { return started_.load(std::memory_order_acquire); }
  // Ask under a stripe's lock to be sure that the data under it is whole.
  bool loading() const { return !started() || applier_.loading(); }
  // False also on a replica that has never synced, which has nothing to serve.
  bool serving() const { return !loading() && journal_.whole(); }
  // The end of what reads can see.
  uint64_t applied_sequence() const { return applier_.applied_sequence(); }
  v1::ResponseHeader Header() const;
  // False on a replica, and on a primary that may have been replaced.
  bool has_latest_writes() const { return !is_replica() && !lacks_lease(); }
  // Of any other node: it holds all that the primary had at this monotonic time, if that is known.
  std::optional<absl::Duration> fresh_as_of() const {
    return is_replica() ? applier_.fresh_as_of() : journal_.lease().until();
  }

  Options options() const;
  const LiveOptions& live_options() const { return live_options_; }
  // Changes all or none.
  absl::Status SetOptions(const OptionPairs& changes);
  const Password& password() const { return password_; }
  // That of the port that `session` came in on.
  const Password& password(const Session& session) const;
  // Whether `session` may run only the commands that log in.
  bool LocksOut(const Session& session) const {
    return !session.logged_in && password(session).is_set();
  }
  // Whether these let a client in. It counts those that do not.
  bool AcceptsLogin(std::string_view user, std::string_view password, const Session& session = {});

  Store& store() { return store_; }
  Journal& journal() { return journal_; }
  Log& log() { return journal_.log(); }
  Lease& lease() { return journal_.lease(); }
  InSyncSet& in_sync() { return journal_.in_sync(); }
  ElectionStatus& failover() { return *failover_; }
  Sentinel& sentinel() { return *sentinel_; }
  SentinelPort& sentinel_port() { return *sentinel_port_; }
  RoleFile& role_file() { return role_file_; }
  Applier& applier() { return applier_; }
  Compactor& compactor() { return compactor_; }
  Links& links() { return links_; }
  Broker& broker() { return *broker_; }
  scripts::Engine& scripts() { return *scripts_; }
  ClientList& clients() { return *clients_; }
  // Those of the port that `session` came in on.
  Broker& broker(const Session& session);
  ClientList& clients(const Session& session);
  Counters& counters() { return counters_; }
  SlowLog& slow_log() { return slow_log_; }
  std::atomic<size_t>& connected_clients() { return connected_clients_; }
  // In the buffers of connections on `port`.
  std::atomic<size_t>& client_buffer_bytes() { return client_buffer_bytes_; }
  Hooks& hooks() { return hooks_; }

  const Clock& clock() const { return clock_; }
  PrimaryClock& primary_clock() { return primary_clock_; }
  // The one by which this node judges deadlines.
  const Clock& deadline_clock() const { return primary_clock_; }
  absl::Duration uptime() const { return clock_.Monotonic() - created_at_; }
  int64_t created_at_unix_ms() const { return created_at_unix_ms_; }
  int64_t LastSaveUnixSeconds() const;
  // It tells the nodes of a chain apart.
  uint64_t id() const { return id_; }
  const std::string& run_id() const { return run_id_; }

 private:
  absl::Status Promote(std::optional<uint64_t> epoch_number);
  absl::Status Follow(const PrimaryAddress& primary);
  absl::Status EndChangeOfRole(absl::Status status);
  void RedirectClients();

  // These four require mutex_.
  void NoteLease();
  void ApplyOptions();
  void ApplyEviction();
  void ApplyDuePolicy();

  const Clock& clock_;
  const absl::Duration created_at_;
  const int64_t created_at_unix_ms_;
  Random epoch_ids_;
  const uint64_t id_;
  // Guards the next two, and changes to the three after them. Taken before any stripe.
  mutable Mutex mutex_;
  Options options_;
  std::optional<absl::Duration> writes_paused_until_;
  std::atomic<bool> holds_writes_ = false;
  std::atomic<bool> lacks_lease_ = false;
  std::atomic<bool> has_led_ = false;  // It has held the lease since it was last promoted.

  std::atomic<bool> is_replica_;
  std::atomic<bool> may_be_wiped_ = false;
  std::string run_id_;
  LiveOptions live_options_{};
  Password password_;
  Hooks hooks_;
  PrimaryClock primary_clock_;
  Store store_;
  EvictionUpkeep upkeep_;
  Journal journal_;
  RoleFile role_file_;
  Applier applier_;
  Compactor compactor_;
  TaskQueue chores_;
  TaskQueue role_changes_;
  Links links_;
  std::unique_ptr<Broker> broker_;
  std::unique_ptr<SentinelPort> sentinel_port_;
  std::unique_ptr<Sentinel> sentinel_;
  std::unique_ptr<ElectionStatus> failover_;
  std::unique_ptr<ClientList> clients_;
  std::unique_ptr<scripts::Engine> scripts_;
  Counters counters_;
  SlowLog slow_log_;
  uint64_t reported_loaded_bytes_ = 0;  // For the thread that calls Maintain().
  std::atomic<size_t> connected_clients_ = 0;
  std::atomic<size_t> client_buffer_bytes_ = 0;
  std::atomic<bool> started_ = false;
};

}  // namespace lapse
