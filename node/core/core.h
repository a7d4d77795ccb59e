#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "common/clock.h"
#include "lapse/v1/common.pb.h"
#include "node/auth/password.h"
#include "node/config/live_config.h"
#include "node/core/client_memory.h"
#include "node/core/connected_client.h"
#include "node/core/counters.h"
#include "node/core/links.h"
#include "node/core/long_script.h"
#include "node/core/pacing.h"
#include "node/core/roles.h"
#include "node/core/session.h"
#include "node/core/slow_log.h"
#include "node/core/task_queue.h"
#include "node/core/write_admission.h"
#include "replication/journal/compactor.h"
#include "replication/journal/journal.h"
#include "replication/stream/applier.h"
#include "replication/stream/primary_clock.h"
#include "storage/eviction/upkeep.h"
#include "storage/keyspace/store.h"

namespace lapse {

// The data's ports share one of these, and sentinel-port has another.
struct Port {
  Password password;
  ClientList clients;
  std::atomic<size_t> connected_clients = 0;
};

// The parts of a node that running a command on keys needs. It exists only as the base of a Node.
// It has no thread or socket of its own, so a test can drive it by hand. Thread-safe.
class Core {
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

  // Call every second, and when chores() wakes, from one thread. Once the node has
  // started, its log, its compactor and its applier each want a thread too.
  void Maintain();
  TaskQueue& chores() { return chores_; }

  bool uses_etcd() const { return uses_etcd_; }
  // Whether it tells others that it is the primary.
  bool is_primary() const { return !is_replica() && journal_.lease().held(); }
  bool is_replica() const { return admission_.is_replica(); }
  bool started() const { return admission_.started(); }
  // Ask under a stripe's lock to be sure that the data under it is whole.
  bool loading() const { return !started() || applier_.loading(); }
  // False also on a replica that has never synced, which has nothing to serve.
  bool serving() const { return !loading() && journal_.whole(); }
  // The end of what reads can see.
  uint64_t applied_sequence() const { return applier_.applied_sequence(); }
  v1::ResponseHeader Header() const;
  // False on a replica, and on a primary that may have been replaced.
  bool has_latest_writes() const { return !is_replica() && !admission_.lacks_lease(); }
  // Of any other node: it holds all that the primary had at this monotonic time, if that is known.
  std::optional<absl::Duration> fresh_as_of() const {
    return is_replica() ? applier_.lag().fresh_as_of() : journal_.lease().until();
  }

  Options options() const { return config_.options(); }
  const LiveOptions& live_options() const { return config_.live(); }

  Port& port(bool sentinel = false) { return sentinel ? sentinel_port_ : data_port_; }
  // Whether `session` may run only the commands that log in.
  bool LocksOut(const Session& session) {
    return !session.logged_in && port(session.sentinel).password.is_set();
  }
  // Whether these let a client in. It counts those that do not.
  bool AcceptsLogin(std::string_view user, std::string_view password, bool sentinel = false);

  LiveConfig& config() { return config_; }
  Roles& roles() { return roles_; }
  WriteAdmission& admission() { return admission_; }
  const WriteAdmission& admission() const { return admission_; }
  Store& store() { return store_; }
  Journal& journal() { return journal_; }
  Log& log() { return journal_.log(); }
  Lease& lease() { return journal_.lease(); }
  InSyncSet& in_sync() { return journal_.in_sync(); }
  Applier& applier() { return applier_; }
  Compactor& compactor() { return compactor_; }
  Pacing& pacing() { return pacing_; }
  Links& links() { return links_; }
  Counters& counters() { return counters_; }
  SlowLog& slow_log() { return slow_log_; }
  ClientMemory& client_memory() { return client_memory_; }
  // What the running transactions and scripts hold, against transaction-max-memory.
  std::atomic<size_t>& transaction_bytes() { return transaction_bytes_; }
  LongScript& long_script() { return long_script_; }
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

 protected:
  Core(const Options& options, Disk& disk, const Clock& clock, Seeds seeds);

 private:
  void Apply(const Options& options);

  const Clock& clock_;
  const absl::Duration created_at_;
  const int64_t created_at_unix_ms_;
  const bool uses_etcd_;
  const uint64_t id_;
  std::string run_id_;
  Hooks hooks_;
  LiveConfig config_;
  PrimaryClock primary_clock_;
  Store store_;
  EvictionUpkeep upkeep_;
  Journal journal_;
  Applier applier_;
  Compactor compactor_;
  Pacing pacing_{store_, applier_, clock_};
  Links links_;
  Port data_port_;
  Port sentinel_port_;
  WriteAdmission admission_;
  Roles roles_;
  TaskQueue chores_;
  Counters counters_;
  ClientMemory client_memory_{store_, journal_.log().signals(), counters_};
  SlowLog slow_log_;
  LongScript long_script_;
  std::atomic<size_t> transaction_bytes_ = 0;
  uint64_t reported_loaded_bytes_ = 0;  // For the thread that calls Maintain().
};

}  // namespace lapse
