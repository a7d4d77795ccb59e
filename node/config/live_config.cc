#include "node/config/live_config.h"

#include "common/check.h"

namespace lapse {
namespace {

void CopyOptions(const Options& options, LiveOptions& live) {
  live.announced = options.replica_announced;
  live.expire_mode = options.expire_mode;
  live.hz = static_cast<int>(options.hz);
  live.max_clients = options.max_clients;
  live.max_bulk_bytes = options.max_bulk_bytes;
  live.query_buffer_bytes = options.query_buffer_bytes;
  live.reply_buffer_bytes = options.reply_buffer_bytes;
  live.hard_output_bytes = options.output_limits[0].hard_bytes;
  live.soft_output_bytes = options.output_limits[0].soft_bytes;
  live.soft_output_seconds = options.output_limits[0].soft_seconds;
  live.max_reply_bytes = options.max_reply_bytes;
  live.subscription_bytes = options.subscription_bytes;
  live.transaction_bytes = options.transaction_bytes();
  live.machine_bytes = options.machine_memory_bytes;
  live.data_bytes = options.max_memory_bytes() > 0 ? options.max_memory_bytes()
                                                   : options.machine_memory_bytes / 4 * 3;
  live.idle_timeout_s = options.idle_timeout_s;
  live.keepalive_s = options.keepalive_s;
  live.max_staleness_ms = options.replica_max_staleness_ms;
  live.read_wait_ms = options.replica_read_wait_ms;
  live.serve_stale_data = options.replica_serve_stale_data;
  live.min_replicas_max_lag_s = options.min_replicas_max_lag_s;
  live.min_replicas = options.min_replicas_max_lag_s > 0 ? options.min_replicas : 0;
  live.slow_us = options.slow_us;
  live.track_latency = options.track_latency;
}

}  // namespace

LiveConfig::LiveConfig(Options options) : options_(std::move(options)) {
  Subscribe([this](const Options& changed) { CopyOptions(changed, live_); });
}

Options LiveConfig::options() const {
  const MutexLock lock(mutex_);
  return options_;
}

void LiveConfig::Subscribe(Listener listener) {
  const MutexLock lock(mutex_);
  listeners_.emplace_back(std::move(listener))(options_);
}

absl::Status LiveConfig::Set(const OptionPairs& changes) {
  const MutexLock lock(mutex_);
  Options changed = options_;
  LAPSE_RETURN_IF_ERROR(ChangeOptions(changes, changed));
  options_ = changed;
  for (const Listener& listener : listeners_) listener(options_);
  return absl::OkStatus();
}

void LiveConfig::Update(absl::FunctionRef<void(Options&)> change) {
  const MutexLock lock(mutex_);
  change(options_);
  for (const Listener& listener : listeners_) listener(options_);
}

}  // namespace lapse
