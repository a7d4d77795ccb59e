#include "node/node.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <bit>
#include <random>

#include "absl/strings/str_format.h"
#include "common/check.h"
#include "node/options/rewrite.h"

namespace lapse {
namespace {

Store::Shape ShapeFor(const Options& options) {
  // Enough that threads seldom meet. Each stripe costs some part-filled pages.
  constexpr size_t kStripesPerThread = 8;
  constexpr size_t kMinStripes = 16;
  const size_t stripes = std::bit_ceil(kStripesPerThread * options.io_threads);
  return {static_cast<uint32_t>(options.databases),
          std::clamp(stripes, kMinStripes, Store::kMaxStripes)};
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
      is_replica_(options.primary.has_value()),
      epoch_id_(seeds.epoch_id),
      options_(options),
      primary_clock_(clock),
      store_(ShapeFor(options), seeds.hash),
      upkeep_(store_, created_at_),
      journal_(store_, disk, clock, options.append_only),
      applier_(journal_, clock) {
  options_.dir = disk.path();
  // Forty digits, as in Redis.
  for (int i = 0; i < 5; ++i) absl::StrAppendFormat(&run_id_, "%08x", std::random_device()());
  const std::lock_guard lock(mutex_);
  ApplyOptions();
}

absl::Status Node::Load(const std::stop_token& stop) {
  LAPSE_RETURN_IF_ERROR(journal_.Load(stop));
  if (is_replica_) {
    applier_.Start();
  } else {
    LAPSE_RETURN_IF_ERROR(journal_.BeginEpoch(epoch_id_));
  }
  const std::lock_guard lock(mutex_);
  ApplyEviction();  // More may have been loaded than the limit allows.
  started_ = true;
  ApplyDuePolicy();
  return absl::OkStatus();
}

void Node::Maintain() {
  upkeep_.Run(clock_.Monotonic());
  if (!started()) return;
  log().Maintain();
  const std::lock_guard lock(mutex_);
  ApplyDuePolicy();
}

uint64_t Node::applied_sequence() const {
  return is_replica_ ? applier_.applied_sequence() : journal_.log().last_sequence();
}

v1::ResponseHeader Node::Header() const {
  v1::ResponseHeader header;
  header.set_role(is_replica_ ? v1::ROLE_REPLICA : v1::ROLE_PRIMARY);
  *header.mutable_position() = journal_.PositionAt(applied_sequence());
  return header;
}

absl::Status Node::RewriteConfig() {
  const std::lock_guard lock(rewrite_mutex_);
  return RewriteConfigFile(options());
}

Options Node::options() const {
  const std::lock_guard lock(mutex_);
  return options_;
}

absl::Status Node::SetOptions(const OptionPairs& changes) {
  const std::lock_guard lock(mutex_);
  Options changed = options_;
  LAPSE_RETURN_IF_ERROR(ChangeOptions(changes, changed));
  options_ = changed;
  ApplyOptions();
  hooks_.wake_expiry();
  return absl::OkStatus();
}

void Node::ApplyOptions() {
  live_options_.expire_mode = options_.expire_mode;
  live_options_.hz = static_cast<int>(options_.hz);
  live_options_.max_clients = options_.max_clients;
  live_options_.max_bulk_bytes = options_.max_bulk_bytes;
  live_options_.query_buffer_bytes = options_.query_buffer_bytes;
  live_options_.reply_buffer_bytes = options_.reply_buffer_bytes;
  live_options_.max_reply_bytes = options_.max_reply_bytes;
  log().set_fsync_policy(options_.append_fsync);
  log().set_backlog_bytes(options_.backlog_bytes);
  applier_.SetDelay(absl::Milliseconds(options_.replica_apply_delay_ms));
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

// Only a node that may append to its log expires or evicts.
void Node::ApplyDuePolicy() {
  DuePolicy policy = started() && !log().failing() ? DuePolicy::kExpire : DuePolicy::kHide;
  if (is_replica_) policy = options_.replica_expired_reads;
  if (policy == store_.due_policy()) return;
  store_.SetDuePolicy(policy);
  hooks_.wake_expiry();
}

}  // namespace lapse
