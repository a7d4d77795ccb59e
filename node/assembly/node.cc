#include "node/assembly/node.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_format.h"
#include "common/check.h"
#include "node/core/connected_client.h"
#include "node/failover/election_status.h"
#include "node/pubsub/broker.h"
#include "node/pubsub/notifications.h"
#include "node/scripts/engine.h"
#include "node/sentinel/port.h"
#include "node/sentinel/sentinel.h"

namespace lapse {
namespace {

Store::Shape ShapeFor(const Options& options) {
  // More stripes let threads meet less, but each costs some part-filled pages.
  constexpr size_t kStripesForOneThread = 16;
  return {static_cast<uint32_t>(options.databases),
          options.io_threads == 1 ? kStripesForOneThread : Store::kMaxStripes};
}

spdlog::level::level_enum LevelOf(LogLevel level) {
  constexpr std::array kLevels{spdlog::level::trace, spdlog::level::debug, spdlog::level::info,
                               spdlog::level::warn, spdlog::level::off};
  return kLevels.at(static_cast<size_t>(level));
}

}  // namespace

Node::Node(const Options& options, Disk& disk, const Clock& clock, Seeds seeds)
    : clock_(clock),
      created_at_(clock.Monotonic()),
      created_at_unix_ms_(clock.UnixMillis()),
      epoch_ids_(seeds.epoch_id),
      id_(epoch_ids_.Next()),
      options_(options),
      is_replica_(options.primary || options.uses_etcd()),
      primary_clock_(clock),
      store_(ShapeFor(options), seeds.hash),
      upkeep_(store_, created_at_),
      journal_(store_, disk, clock, options.append_only),
      role_file_(disk, options),
      applier_(journal_, primary_clock_),
      compactor_(journal_, applier_, clock),
      chores_(log().progress()),
      role_changes_(log().progress()),
      broker_(std::make_unique<Broker>(applier_.relay(), clock)),
      sentinel_port_(std::make_unique<SentinelPort>(clock)),
      sentinel_(std::make_unique<Sentinel>(
          options, clock, options.sentinel_port != 0 ? sentinel_port_->broker : *broker_)),
      failover_(
          std::make_unique<ElectionStatus>(options.uses_etcd() ? options.cluster_name : "", clock,
                                           std::bind_front(&Sentinel::OnRoster, sentinel_.get()))),
      clients_(std::make_unique<ClientList>()),
      scripts_(std::make_unique<scripts::Engine>(clock)) {
  options_.dir = disk.path();
  if (options.uses_etcd()) {
    options_.primary.emplace();
    lease().End();
    in_sync().set_reviewer(failover_->wakeup());
  }
  // Forty digits, as in Redis.
  Random digits(id_);
  for (int i = 0; i < 5; ++i) absl::StrAppendFormat(&run_id_, "%08x", digits.Next() >> 32);
  const MutexLock lock(mutex_);
  ApplyOptions();
}

Node::~Node() = default;

absl::Status Node::Open() {
  LAPSE_RETURN_IF_ERROR(journal_.Open());
  LAPSE_ASSIGN_OR_RETURN(const RoleFile::Role role, role_file_.Load());
  const MutexLock lock(mutex_);
  if (options_.uses_etcd()) return absl::OkStatus();
  options_.primary = role;
  is_replica_ = role.has_value();
  ApplyDuePolicy();
  return absl::OkStatus();
}

absl::Status Node::Load(const std::stop_token& stop) {
  LAPSE_RETURN_IF_ERROR(journal_.Load(stop));
  if (uses_etcd()) journal_.BeginCopy(epoch_ids_.Next());
  if (is_replica_) {
    applier_.Start();
  } else {
    LAPSE_RETURN_IF_ERROR(journal_.BeginEpoch(epoch_ids_.Next()));
  }
  const MutexLock lock(mutex_);
  ApplyEviction();  // More may have been loaded than the limit allows.
  started_ = true;
  ApplyDuePolicy();
  return absl::OkStatus();
}

void Node::Maintain() {
  upkeep_.Run(clock_.Monotonic());
  links_.ForgetGoodReplicas();
  RefreshDuePolicy();
  chores_.RunAll();
  role_file_.Retry();
  const uint64_t loaded_bytes = loading() ? journal_.load_progress().loaded_bytes() : 0;
  if (std::exchange(reported_loaded_bytes_, loaded_bytes) != loaded_bytes && loaded_bytes > 0) {
    spdlog::info("Loading: {:.0f}%, {} keys", journal_.load_progress().percent(),
                 store_.Keys(false));
  }
}

void Node::RefreshDuePolicy() {
  const MutexLock lock(mutex_);
  ApplyDuePolicy();
}

int64_t Node::LastSaveUnixSeconds() const {
  return compactor_.state().succeeded_at_unix_ms.value_or(created_at_unix_ms_) / 1000;
}

v1::ResponseHeader Node::Header() const {
  v1::ResponseHeader header;
  header.set_role(is_primary() ? v1::ROLE_PRIMARY : v1::ROLE_REPLICA);
  *header.mutable_position() = journal_.lineage().PositionAt(applied_sequence());
  return header;
}

Options Node::options() const {
  const MutexLock lock(mutex_);
  return options_;
}

absl::Status Node::SetOptions(const OptionPairs& changes) {
  const MutexLock lock(mutex_);
  Options changed = options_;
  LAPSE_RETURN_IF_ERROR(ChangeOptions(changes, changed));
  options_ = changed;
  ApplyOptions();
  hooks_.wake_expiry();
  log().progress().Notify();
  return absl::OkStatus();
}

const Password& Node::password(const Session& session) const {
  return session.sentinel ? sentinel_port_->password : password_;
}

Broker& Node::broker(const Session& session) {
  return session.sentinel ? sentinel_port_->broker : *broker_;
}

ClientList& Node::clients(const Session& session) {
  return session.sentinel ? sentinel_port_->clients : *clients_;
}

bool Node::AcceptsLogin(std::string_view user, std::string_view password, const Session& session) {
  const bool accepted = this->password(session).Accepts(password) && user == kDefaultUser;
  if (!accepted) counters_.Add(Counter::kWrongPasswords);
  return accepted;
}

void Node::ApplyOptions() {
  password_.Set(options_.password.value());
  sentinel_port_->password.Set(options_.sentinel_password.value());
  live_options_.announced = options_.replica_announced;
  live_options_.expire_mode = options_.expire_mode;
  live_options_.hz = static_cast<int>(options_.hz);
  live_options_.max_clients = options_.max_clients;
  live_options_.max_bulk_bytes = options_.max_bulk_bytes;
  live_options_.query_buffer_bytes = options_.query_buffer_bytes;
  live_options_.reply_buffer_bytes = options_.reply_buffer_bytes;
  live_options_.max_reply_bytes = options_.max_reply_bytes;
  live_options_.subscription_bytes = options_.subscription_bytes;
  live_options_.idle_timeout_s = options_.idle_timeout_s;
  live_options_.keepalive_s = options_.keepalive_s;
  live_options_.max_staleness_ms = options_.replica_max_staleness_ms;
  live_options_.read_wait_ms = options_.replica_read_wait_ms;
  live_options_.serve_stale_data = options_.replica_serve_stale_data;
  live_options_.min_replicas_max_lag_s = options_.min_replicas_max_lag_s;
  live_options_.min_replicas = options_.min_replicas_max_lag_s > 0 ? options_.min_replicas : 0;
  live_options_.slow_us = options_.slow_us;
  live_options_.track_latency = options_.track_latency;
  const absl::Duration max_loss = absl::Milliseconds(options_.max_loss_ms);
  failover_->Configure(options_.replica_priority, absl::Seconds(options_.election_wait_s),
                       max_loss);
  if (options_.uses_etcd()) in_sync().Configure(max_loss, live_options_.min_replicas);
  slow_log_.SetCapacity(options_.slow_log_entries);
  links_.ForgetGoodReplicas();
  compactor_.Configure({options_.compaction_percent, options_.compaction_min_bytes});
  log().set_fsync_policy(options_.append_fsync);
  log().set_backlog_bytes(options_.backlog_bytes);
  applier_.SetDelay(absl::Milliseconds(options_.replica_apply_delay_ms));
  applier_.relay().set_limit_bytes(options_.relayed_message_bytes);
  scripts_->Configure(
      {options_.script_time_limit_ms, options_.script_memory_bytes, options_.script_cache_bytes});
  broker_->set_limit(options_.output_limits.back());
  sentinel_port_->broker.set_limit(options_.output_limits.back());
  ApplyNotifications(options_.notifications, store_, *broker_);
  spdlog::set_level(LevelOf(options_.log_level));
  ApplyEviction();
  ApplyDuePolicy();
}

void Node::ApplyEviction() {
  store_.SetEviction({.limit_bytes = options_.max_memory_bytes,
                      .policy = options_.eviction_policy,
                      .samples = options_.eviction_samples,
                      .pool = options_.eviction_pool,
                      .lfu_log_factor = options_.lfu_log_factor,
                      .lfu_decay_minutes = options_.lfu_decay_minutes});
}

// kExpire is the one state in which a node may append to its log: only then does
// it take writes, expire and evict.
void Node::ApplyDuePolicy() {
  if (writes_paused_until_ <= clock_.Monotonic()) writes_paused_until_.reset();
  NoteLease();
  const bool may_append =
      started() && !log().failing() && !writes_paused_until_ && !holds_writes_ && !lacks_lease_;
  DuePolicy policy = may_append ? DuePolicy::kExpire : DuePolicy::kHide;
  if (is_replica_) policy = options_.replica_expired_reads;
  if (policy == store_.due_policy()) return;
  store_.SetMode(policy, policy == DuePolicy::kExpire);
  log().progress().Notify();
  hooks_.wake_expiry();
}

}  // namespace lapse
