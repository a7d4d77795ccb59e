#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common/mutex.h"
#include "node/config/option_table.h"
#include "node/config/options.h"

namespace lapse {

// The options that are read too often to take a lock for.
struct LiveOptions {
  std::atomic<ExpireMode> expire_mode;
  std::atomic<int> hz;
  std::atomic<size_t> max_clients;
  std::atomic<size_t> max_bulk_bytes;
  std::atomic<size_t> query_buffer_bytes;
  std::atomic<size_t> reply_buffer_bytes;
  // The class `normal` of `client-output-buffer-limit`.
  std::atomic<int64_t> hard_output_bytes;
  std::atomic<int64_t> soft_output_bytes;
  std::atomic<int64_t> soft_output_seconds;
  std::atomic<size_t> max_reply_bytes;
  std::atomic<size_t> subscription_bytes;
  std::atomic<size_t> transaction_bytes;
  std::atomic<size_t> data_bytes;  // maxmemory, or without one most of the machine's memory.
  std::atomic<size_t> machine_bytes;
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

// The options of a running node. Thread-safe.
class LiveConfig {
 public:
  // It runs under the lock of the options, so it must not ask for them.
  using Listener = std::function<void(const Options&)>;

  explicit LiveConfig(Options options);

  Options options() const;
  const LiveOptions& live() const { return live_; }

  // Calls `listener` now, and after each change.
  void Subscribe(Listener listener);
  // Changes all or none.
  absl::Status Set(const OptionPairs& changes);
  // For a change that needs no checking.
  void Update(absl::FunctionRef<void(Options&)> change);

 private:
  LiveOptions live_{};
  mutable Mutex mutex_;
  Options options_ ABSL_GUARDED_BY(mutex_);
  std::vector<Listener> listeners_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lapse
