#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "common/address.h"
#include "common/text.h"
#include "node/assembly/node.h"
#include "node/commands/admin/families.h"
#include "node/core/connected_client.h"
#include "node/core/redis_version.h"
#include "node/exec/command.h"
#include "node/metrics/reports.h"
#include "node/pubsub/broker.h"
#include "node/sentinel/sentinel.h"

namespace lapse {
namespace {

class Report {
 public:
  explicit Report(Node& reported) : node(reported), options(node.options()) {}

  Node& node;
  const Options options;
  std::string text;

  const StoreStats& stats() {
    if (!stats_) stats_ = node.store().Stats();
    return *stats_;
  }

  template <typename... Parts>
  void Add(absl::string_view name, const Parts&... parts) {
    const std::string value = absl::StrCat(parts...);
    absl::StrAppend(&text, name, ":", absl::StrReplaceAll(value, {{"\r", " "}, {"\n", " "}}),
                    "\r\n");
  }
  void AddFlag(absl::string_view name, bool value) { Add(name, value ? 1 : 0); }
  void AddCount(absl::string_view name, Counter counter) {
    Add(name, node.counters().Total(counter));
  }

 private:
  std::optional<StoreStats> stats_;
};

std::string HumanBytes(size_t bytes) {
  if (bytes < 1024) return absl::StrCat(bytes, "B");
  double amount = static_cast<double>(bytes) / 1024;
  const char* unit = "KMGTPE";
  for (; amount >= 1024; ++unit) amount /= 1024;
  return absl::StrFormat("%.2f%c", amount, *unit);
}

void Identity(Report& report, const char* mode, int64_t port) {
  report.Add("redis_version", kRedisVersion);
  report.Add("server_name", "lapse");
  report.Add("lapse_version", LAPSE_VERSION);
  report.Add("redis_mode", mode);
  report.Add("arch_bits", 8 * sizeof(void*));
  report.Add("process_id", getpid());
  report.Add("run_id", report.node.run_id());
  report.Add("tcp_port", port);
}

void Times(Report& report) {
  const absl::Duration uptime = report.node.uptime();
  report.Add("server_time_usec", report.node.clock().UnixMicros());
  report.Add("uptime_in_seconds", absl::ToInt64Seconds(uptime));
  report.Add("uptime_in_days", uptime / absl::Hours(24));
}

void Server(Report& report) {
  Identity(report, "standalone", report.options.resp_port());
  report.Add("grpc_port", report.options.grpc_port);
  report.Add("http_port", report.options.open_http_port);
  Times(report);
  report.Add("hz", report.options.hz);
  report.Add("io_threads", report.options.io_threads);
  report.Add("config_file", report.options.config_file);
}

void Clients(Report& report) {
  report.Add("connected_clients", report.node.port().connected_clients.load());
  report.Add("maxclients", report.options.max_clients);
  size_t blocked = 0;
  size_t subscribed = 0;
  report.node.port().clients.Visit([&](const ConnectedClient& client) {
    blocked += client.blocked ? 1 : 0;
    subscribed += client.subscribed() ? 1 : 0;
  });
  report.Add("blocked_clients", blocked);
  report.Add("pubsub_clients", subscribed);
}

void Memory(Report& report) {
  Store& store = report.node.store();
  const size_t used = store.used_bytes();
  const size_t resident = ResidentBytes();
  const auto unfreed = store.reclaimer().counts();
  report.Add("used_memory", used);
  report.Add("used_memory_human", HumanBytes(used));
  report.Add("used_memory_rss", resident);
  report.Add("used_memory_rss_human", HumanBytes(resident));
  report.Add("used_memory_scripts", report.node.scripts().memory_bytes());
  report.Add("number_of_cached_scripts", report.node.scripts().cached_scripts());
  report.Add("used_memory_peak", store.peak_bytes());
  report.Add("used_memory_peak_human", HumanBytes(store.peak_bytes()));
  report.Add("maxmemory", report.options.max_memory_bytes());
  report.Add("maxmemory_human", HumanBytes(report.options.max_memory_bytes()));
  report.Add("maxmemory_policy", FindOption("maxmemory-policy")->value.format(report.options));
  report.Add("mem_fragmentation_ratio",
             absl::StrFormat("%.2f", static_cast<double>(resident) / std::max<double>(used, 1)));
  report.Add("mem_eviction_ghosts", store.hit_density().ghost_bytes());
  report.Add("mem_log_buffers", report.node.log().buffer_bytes());
  const size_t backlog_bytes = report.node.log().memory_bytes();
  const size_t client_bytes = report.node.client_memory().used_bytes();
  const size_t kept_bytes = store.pins().KeptBytes();
  report.Add("mem_replication_backlog", backlog_bytes);
  report.Add("mem_clients_normal", client_bytes);
  report.Add("maxmemory_clients", report.node.client_memory().budget_bytes());
  report.Add("mem_snapshot_values", kept_bytes);
  report.Add("mem_not_counted_for_evict", report.node.log().buffer_bytes() + backlog_bytes +
                                              client_bytes + unfreed.pending_bytes + kept_bytes);
  report.Add("lazyfree_pending_objects", unfreed.pending_values);
  report.Add("lazyfree_pending_bytes", unfreed.pending_bytes);
  report.Add("lazyfreed_objects", unfreed.freed_values);
}

void Persistence(Report& report) {
  const Log& log = report.node.log();
  const absl::Status error = log.error();
  report.AddFlag("loading", report.node.loading());
  if (report.node.loading()) {
    const LoadProgress& progress = report.node.journal().load_progress();
    report.Add("loading_total_bytes", progress.total_bytes());
    report.Add("loading_loaded_bytes", progress.loaded_bytes());
    report.Add("loading_loaded_perc", absl::StrFormat("%.2f", progress.percent()));
  }
  // Redis has two ways to save, and tools watch either.
  const Compactor::State compactor = report.node.compactor().state();
  const bool compacting = compactor.running || compactor.requested;
  const char* compacted = compactor.last_status.ok() ? "ok" : "err";
  report.AddFlag("rdb_bgsave_in_progress", compacting);
  report.Add("rdb_last_save_time", report.node.LastSaveUnixSeconds());
  report.Add("rdb_last_bgsave_status", compacted);
  report.AddFlag("aof_rewrite_in_progress", compacting);
  report.AddFlag("aof_rewrite_scheduled", compactor.running && compactor.requested);
  report.Add("aof_rewrites", compactor.succeeded);
  report.Add("aof_last_rewrite_time_sec",
             compactor.ended == 0 ? -1 : absl::ToInt64Seconds(compactor.last_duration));
  report.Add("aof_last_bgrewrite_status", compacted);
  if (!compactor.last_status.ok()) {
    report.Add("aof_last_bgrewrite_error", compactor.last_status.message());
  }
  report.AddFlag("aof_enabled", report.options.append_only);
  report.Add("aof_last_write_status", error.ok() ? "ok" : "err");
  if (!error.ok()) report.Add("aof_last_write_error", error.message());
  report.AddFlag("aof_writes_slowed", log.throttle().SlowedWithin(absl::Seconds(1)));
  report.Add("aof_write_waits", log.throttle().waits());
  report.AddFlag("aof_disk_full", log.throttle().full());
  const uint64_t start_byte = log.files().start().byte;
  if (report.options.append_only) {
    const std::optional<uint64_t> free_bytes = report.node.journal().disk().FreeBytes();
    if (free_bytes) report.Add("aof_disk_free", *free_bytes);
    report.Add("aof_estimated_base_size", report.node.journal().EstimateSnapshot());
    const uint64_t snapshot_bytes = report.node.journal().snapshot_bytes();
    report.Add("aof_current_size", snapshot_bytes + log.files().end().byte - start_byte);
    report.Add("aof_base_size", snapshot_bytes);
  }
}

void Stats(Report& report) {
  const StoreCounters& counters = report.stats().counters;
  report.AddCount("total_connections_received", Counter::kConnections);
  report.Add("total_commands_processed", report.node.counters().Total(Tally::kCalls));
  report.AddCount("total_net_input_bytes", Counter::kInputBytes);
  report.AddCount("total_net_output_bytes", Counter::kOutputBytes);
  report.AddCount("rejected_connections", Counter::kRejectedConnections);
  report.AddCount("sync_full", Counter::kFullSyncs);
  report.AddCount("sync_partial_ok", Counter::kResumes);
  report.AddCount("sync_partial_err", Counter::kRefusedResumes);
  report.Add("expired_keys", counters.expired());
  report.Add("expired_keys_lazy", counters.expired_lazily);
  report.Add("expired_keys_active", counters.expired_actively);
  report.Add("evicted_keys", counters.evicted);
  report.Add("stopped_scripts", report.node.scripts().stopped_scripts());
  report.Add("keyspace_hits", counters.hits);
  report.Add("keyspace_misses", counters.misses);
  report.Add("pubsub_channels", report.node.broker().Count(Topic::kChannel));
  report.Add("pubsub_patterns", report.node.broker().Count(Topic::kPattern));
  report.Add("pubsub_messages_dropped", report.node.applier().relay().dropped());
  report.Add("due_reads_served", counters.due_reads_served);
  report.Add("due_reads_hidden", counters.due_reads_hidden);
  report.AddCount("stale_reads_refused", Counter::kStaleReadsRefused);
  report.AddCount("total_error_replies", Counter::kErrorReplies);
  report.AddCount("evicted_clients", Counter::kEvictedClients);
  report.AddCount("client_query_buffer_limit_disconnections", Counter::kQueryBufferDisconnections);
  report.AddCount("client_output_buffer_limit_disconnections", Counter::kReplyBufferDisconnections);
  report.AddCount("acl_access_denied_auth", Counter::kWrongPasswords);
}

void Upstream(Report& report, const PrimaryAddress& primary) {
  Node& node = report.node;
  const Links::Upstream link = node.links().upstream();
  const std::optional<absl::Duration> lag = node.applier().lag().time();
  const bool syncing = link.connected && node.loading();
  const int64_t silent_s =
      link.heard_at ? absl::ToInt64Seconds(node.clock().Monotonic() - *link.heard_at) : -1;
  report.Add("master_host", primary.host);
  report.Add("master_port", primary.resp_port.value_or(primary.grpc_port));
  report.Add("master_link_status", link.connected && !syncing ? "up" : "down");
  report.Add("master_last_io_seconds_ago", link.connected ? silent_s : -1);
  report.AddFlag("master_sync_in_progress", syncing);
  if (syncing) {
    report.Add("master_sync_perc",
               absl::StrFormat("%.2f", node.journal().load_progress().percent()));
  }
  if (!link.connected) {
    report.Add("master_link_down_since_seconds", silent_s);
    report.Add("master_link_error", link.error);
  }
  report.Add("slave_read_repl_offset", node.log().last_sequence());
  report.Add("slave_repl_offset", node.applied_sequence());
  report.Add("slave_priority", report.options.replica_priority);
  report.AddFlag("slave_read_only", true);
  report.AddFlag("replica_announced", report.options.replica_announced);
  report.Add("replica_lag_ms", lag ? absl::ToInt64Milliseconds(*lag) : -1);
  report.AddFlag("replica_paused", node.applier().faults().paused());
}

void Replication(Report& report) {
  Node& node = report.node;
  const std::optional<PrimaryAddress> primary = node.roles().ShownPrimary();
  report.Add("role", primary ? "slave" : "master");
  if (primary) Upstream(report, *primary);
  const std::vector<Links::Replica> replicas = node.links().replicas();
  report.Add("connected_slaves", replicas.size());
  if (!primary) report.AddFlag("writes_paused", node.admission().writes_paused());
  if (node.uses_etcd()) {
    report.Add("in_sync_nodes", node.failover().Read().in_sync_addresses_size());
  }
  for (size_t i = 0; i < replicas.size(); ++i) {
    const Sender::Progress& progress = replicas[i].progress;
    report.Add(absl::StrCat("slave", i), "ip=", replicas[i].host, ",port=", replicas[i].resp_port,
               ",state=", progress.loading ? "send_bulk" : "online",
               ",offset=", progress.applied_sequence,
               ",lag=", absl::ToInt64Seconds(progress.silence),
               ",lag_ms=", absl::ToInt64Milliseconds(progress.lag));
  }
  const v1::Position position = node.Header().position();
  report.Add("master_replid",
             absl::StrFormat("%024x%016x", position.epoch_number(), position.epoch_id()));
  report.Add("master_repl_offset", position.sequence());
  report.AddFlag("repl_backlog_active", node.log().active());
  report.Add("repl_backlog_size", node.log().backlog_bytes());
}

void Cpu(Report& report) {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const auto seconds = [](timeval time) {
    return absl::StrFormat("%d.%06d", time.tv_sec, time.tv_usec);
  };
  report.Add("used_cpu_sys", seconds(usage.ru_stime));
  report.Add("used_cpu_user", seconds(usage.ru_utime));
}

void CommandStats(Report& report) {
  for (const Command& command : report.node.commands().rows()) {
    const auto total = [&](Tally tally) {
      return report.node.counters().Total(command.number, tally);
    };
    const uint64_t calls = total(Tally::kCalls);
    const uint64_t rejected = total(Tally::kRejected);
    if (calls + rejected == 0) continue;
    const uint64_t nanoseconds = total(Tally::kNanoseconds);
    const double each_us =
        calls == 0 ? 0 : static_cast<double>(nanoseconds) / static_cast<double>(calls) / 1000;
    report.Add(absl::StrCat("cmdstat_", ToAbsl(command.name)), "calls=", calls,
               ",usec=", nanoseconds / 1000, absl::StrFormat(",usec_per_call=%.2f", each_us),
               ",rejected_calls=", rejected, ",failed_calls=", total(Tally::kFailed));
  }
}

void ErrorStats(Report& report) {
  for (const auto& [code, count] : report.node.counters().errors()) {
    report.Add("errorstat_" + code, "count=", count);
  }
}

void Cluster(Report& report) { report.AddFlag("cluster_enabled", false); }

void Keyspace(Report& report) {
  const int64_t now_ms = report.node.deadline_clock().UnixMillis();
  const std::vector<KeyCounts>& databases = report.stats().databases;
  for (size_t i = 0; i < databases.size(); ++i) {
    const KeyCounts& counts = databases[i];
    if (counts.keys == 0) continue;
    const auto mean_deadline_ms =
        static_cast<int64_t>(counts.deadline_sum_ms / std::max<uint64_t>(counts.with_deadline, 1));
    report.Add(absl::StrCat("db", i), "keys=", counts.keys, ",expires=", counts.with_deadline,
               ",avg_ttl=", std::max<int64_t>(mean_deadline_ms - now_ms, 0));
  }
}

void SentinelServer(Report& report) {
  Identity(report, "sentinel", report.options.sentinel_port);
  Times(report);
}

void SentinelClients(Report& report) {
  report.Add("connected_clients", report.node.port(/*sentinel=*/true).connected_clients.load());
  report.Add("maxclients", report.options.max_clients);
}

void SentinelMasters(Report& report) {
  const Topology cluster = report.node.sentinel().topology();
  report.AddFlag("sentinel_masters", cluster.primary.has_value());
  report.Add("sentinel_tilt", 0);
  report.Add("sentinel_tilt_since_seconds", -1);
  report.Add("sentinel_running_scripts", 0);
  report.Add("sentinel_scripts_queue_length", 0);
  report.Add("sentinel_simulate_failure_flags", 0);
  if (!cluster.primary) return;
  const char* status = cluster.primary->down() ? "sdown" : "ok";
  report.Add("master0", "name=", cluster.primary->name,
             ",status=", cluster.awaiting_election ? "odown" : status,
             ",address=", JoinHostPort(cluster.primary->host, cluster.primary->port),
             ",slaves=", cluster.replicas.size(), ",sentinels=", cluster.sentinels.size() + 1);
}

using InfoSection = std::pair<const char*, void (*)(Report&)>;

constexpr auto kSentinelSections = std::to_array<InfoSection>({
    {"Server", SentinelServer},
    {"Clients", SentinelClients},
    {"Sentinel", SentinelMasters},
});

constexpr auto kSections = std::to_array<InfoSection>({
    {"Server", Server},
    {"Clients", Clients},
    {"Memory", Memory},
    {"Persistence", Persistence},
    {"Stats", Stats},
    {"Replication", Replication},
    {"CPU", Cpu},
    {"Commandstats", CommandStats},
    {"Errorstats", ErrorStats},
    {"Cluster", Cluster},
    {"Keyspace", Keyspace},
});

}  // namespace

void Info(Call& call) {
  const Arguments sections = call.arguments.subspan(1);
  std::span<const InfoSection> known = kSections;
  if (call.session.sentinel) known = kSentinelSections;
  const auto asked_for = [&](std::string_view name) {
    return std::any_of(sections.begin(), sections.end(),
                       [&](std::string_view section) { return EqualsIgnoreCase(section, name); });
  };
  const bool all = asked_for("all") || asked_for("everything");
  const bool usual = sections.empty() || asked_for("default");
  Report report(NodeOf(call));
  for (const auto& [name, write] : known) {
    if (!all && !asked_for(name) && (!usual || write == CommandStats)) continue;
    absl::StrAppend(&report.text, report.text.empty() ? "" : "\r\n", "# ", name, "\r\n");
    write(report);
  }
  if (call.CheckReplySize(report.text.size())) call.reply.Verbatim(report.text);
}

}  // namespace lapse
