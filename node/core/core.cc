#include "node/core/core.h"

#include <spdlog/spdlog.h>

#include <array>
#include <utility>

#include "absl/strings/str_format.h"

namespace lapse {
namespace {

Store::Shape ShapeFor(const Options& options) {
  // More stripes let threads meet less, but each costs some part-filled pages.
  constexpr size_t kFewStripes = 16;
  // Each database has a table in each stripe.
  const bool few = options.io_threads == 1 || (options.databases > 256 && options.io_threads <= 4);
  return {static_cast<uint32_t>(options.databases), few ? kFewStripes : Store::kMaxStripes};
}

spdlog::level::level_enum LevelOf(LogLevel level) {
  constexpr std::array kLevels{spdlog::level::trace, spdlog::level::debug, spdlog::level::info,
                               spdlog::level::warn, spdlog::level::off};
  return kLevels.at(static_cast<size_t>(level));
}

// The first number of the seed is the node's id.
Random EpochIdsFrom(uint64_t seed) {
  Random ids(seed);
  ids.Next();
  return ids;
}

}  // namespace

Core::Core(const Options& options, Disk& disk, const Clock& clock, Seeds seeds)
    : clock_(clock),
      created_at_(clock.Monotonic()),
      created_at_unix_ms_(clock.UnixMillis()),
      uses_etcd_(options.uses_etcd()),
      id_(Random(seeds.epoch_id).Next()),
      config_(options),
      primary_clock_(clock),
      store_(ShapeFor(options), seeds.hash),
      upkeep_(store_, created_at_),
      journal_(store_, disk, clock, options.append_only),
      applier_(journal_, primary_clock_),
      compactor_(journal_, applier_, clock),
      admission_(journal_, links_, data_port_.clients, config_.live(), clock,
                 [this] { hooks_.wake_expiry(); }),
      roles_(config_, admission_, journal_, applier_, links_, primary_clock_,
             EpochIdsFrom(seeds.epoch_id)),
      chores_(log().signals()) {
  // Forty digits, as in Redis.
  Random digits(id_);
  for (int i = 0; i < 5; ++i) absl::StrAppendFormat(&run_id_, "%08x", digits.Next() >> 32);
  config_.Update([&](Options& kept) { kept.dir = disk.path(); });
  config_.Subscribe([this](const Options& changed) { Apply(changed); });
}

void Core::Maintain() {
  upkeep_.Run(clock_.Monotonic());
  links_.ForgetGoodReplicas();
  admission_.Refresh();
  chores_.RunAll();
  roles_.file().Retry();
  const uint64_t loaded_bytes = loading() ? journal_.load_progress().loaded_bytes() : 0;
  if (std::exchange(reported_loaded_bytes_, loaded_bytes) != loaded_bytes && loaded_bytes > 0) {
    spdlog::info("Loading: {:.0f}%, {} keys", journal_.load_progress().percent(),
                 store_.Keys(false));
  }
}

int64_t Core::LastSaveUnixSeconds() const {
  return compactor_.state().succeeded_at_unix_ms.value_or(created_at_unix_ms_) / 1000;
}

v1::ResponseHeader Core::Header() const {
  v1::ResponseHeader header;
  header.set_role(is_primary() ? v1::ROLE_PRIMARY : v1::ROLE_REPLICA);
  *header.mutable_position() = journal_.lineage().PositionAt(applied_sequence());
  return header;
}

bool Core::AcceptsLogin(std::string_view user, std::string_view password, bool sentinel) {
  const bool accepted = port(sentinel).password.Accepts(password) && user == kDefaultUser;
  if (!accepted) counters_.Add(Counter::kWrongPasswords);
  return accepted;
}

void Core::Apply(const Options& options) {
  data_port_.password.Set(options.password.value());
  sentinel_port_.password.Set(options.sentinel_password.value());
  if (uses_etcd_) {
    in_sync().Configure(absl::Milliseconds(options.max_loss_ms), live_options().min_replicas);
  }
  client_memory_.Configure(options);
  slow_log_.SetCapacity(options.slow_log_entries);
  links_.ForgetGoodReplicas();
  compactor_.Configure({options.compaction_percent, options.compaction_min_bytes});
  log().set_fsync_policy(options.append_fsync);
  log().set_backlog_bytes(options.backlog_bytes);
  log().set_memory_limit_bytes(options.log_memory_bytes());
  applier_.faults().SetDelay(absl::Milliseconds(options.replica_apply_delay_ms));
  applier_.relay().set_limit_bytes(options.relayed_message_bytes());
  pacing_.Configure(options);
  spdlog::set_level(LevelOf(options.log_level));
  store_.SetEviction({.limit_bytes = options.max_memory_bytes(),
                      .capacity_bytes = options.capacity_bytes(),
                      .policy = options.eviction_policy,
                      .samples = options.eviction_samples,
                      .pool = options.eviction_pool,
                      .lfu_log_factor = options.lfu_log_factor,
                      .lfu_decay_minutes = options.lfu_decay_minutes});
  // Last, so that a new primary takes writes only under all of the above.
  admission_.Configure(options);
  hooks_.wake_expiry();
  log().signals().SignalAll();
}

}  // namespace lapse
