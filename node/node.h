#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "common/clock.h"
#include "lapse/v1/common.pb.h"
#include "node/counters.h"
#include "node/links.h"
#include "node/options/option_table.h"
#include "node/options/options.h"
#include "replication/applier.h"
#include "replication/journal.h"
#include "replication/primary_clock.h"
#include "storage/eviction/upkeep.h"
#include "storage/store.h"

namespace lapse {

// The options that are read too often to take a lock for.
struct LiveOptions {
  std::atomic<ExpireMode> expire_mode;
  std::atomic<int> hz;
  std::atomic<size_t> max_clients;
  std::atomic<size_t> max_bulk_bytes;
  std::atomic<size_t> query_buffer_bytes;
  std::atomic<size_t> reply_buffer_bytes;
  std::atomic<size_t> max_reply_bytes;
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

  // Claims `dir`. It is quick.
  absl::Status Open() { return journal_.Open(); }
  // Reads the files, and takes up the role. Until it returns, loading() is true.
  absl::Status Load(const std::stop_token& stop);
  // Call every second, from one thread.
  void Maintain();

  bool is_replica() const { return is_replica_; }
  bool started() const { return started_.load(std::memory_order_acquire); }
  // Ask under a stripe's lock to be sure that the data under it is whole.
  bool loading() const { return !started() || applier_.loading(); }
  // The end of what reads can see.
  uint64_t applied_sequence() const;
  v1::ResponseHeader Header() const;

  Options options() const;
  const LiveOptions& live_options() const { return live_options_; }
  // Changes all or none.
  absl::Status SetOptions(const OptionPairs& changes);
  // Writes the options to the config file, and waits for the disk.
  absl::Status RewriteConfig();

  Store& store() { return store_; }
  Journal& journal() { return journal_; }
  Log& log() { return journal_.log(); }
  Applier& applier() { return applier_; }
  Links& links() { return links_; }
  Counters& counters() { return counters_; }
  std::atomic<size_t>& connected_clients() { return connected_clients_; }
  // In the buffers of connections on `port`.
  std::atomic<size_t>& client_buffer_bytes() { return client_buffer_bytes_; }
  Hooks& hooks() { return hooks_; }

  const Clock& clock() const { return clock_; }
  PrimaryClock& primary_clock() { return primary_clock_; }
  // The one by which this node judges deadlines.
  const Clock& deadline_clock() const { return is_replica_ ? primary_clock_ : clock_; }
  absl::Duration uptime() const { return clock_.Monotonic() - created_at_; }
  const std::string& run_id() const { return run_id_; }

 private:
  // These three require mutex_.
  void ApplyOptions();
  void ApplyEviction();
  void ApplyDuePolicy();

  const Clock& clock_;
  const absl::Duration created_at_;
  const bool is_replica_;
  const uint64_t epoch_id_;
  std::mutex rewrite_mutex_;  // Lets the newest options be written last. Taken before mutex_.
  mutable std::mutex mutex_;  // Guards options_. Taken before any stripe.
  Options options_;
  std::string run_id_;
  LiveOptions live_options_{};
  Hooks hooks_;
  PrimaryClock primary_clock_;
  Store store_;
  EvictionUpkeep upkeep_;
  Journal journal_;
  Applier applier_;
  Links links_;
  Counters counters_;
  std::atomic<size_t> connected_clients_ = 0;
  std::atomic<size_t> client_buffer_bytes_ = 0;
  std::atomic<bool> started_ = false;
};

}  // namespace lapse
