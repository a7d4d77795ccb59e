#include "node/metrics/exposition.h"

#include <prometheus/text_serializer.h>

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "common/address.h"
#include "node/assembly/node.h"
#include "node/exec/command.h"
#include "node/metrics/reports.h"

namespace lapse {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;

// An unknown lag is infinite, so that it passes every threshold and sets off every alert.
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
// Each end of a link speaks many times in this while, unless it is cut or frozen.
constexpr absl::Duration kLongSilence = absl::Seconds(1);

class Families {
 public:
  // Each begins a family, which With() fills.
  Families& Gauge(const char* name, const char* help) { return Add(name, help, MetricType::Gauge); }
  Families& Counter(const char* name, const char* help) {
    return Add(name, help, MetricType::Counter);
  }

  template <typename Number>
  Families& With(Number number, Labels labels = {}) {
    const auto value = static_cast<double>(number);
    families_.back().metric.push_back(
        {.label = std::move(labels), .counter = {value}, .gauge = {value}});
    return *this;
  }

  // It leaves out the bounds that say nothing of this family.
  void Distribution(const char* name, const char* help, const Histogram& histogram,
                    double least_seconds, double most_seconds) {
    Add(name, help, MetricType::Histogram);
    ClientMetric::Histogram& shown = families_.back().metric.emplace_back().histogram;
    shown.sample_count = histogram.count();
    shown.sample_sum = histogram.sum_seconds;
    uint64_t count = 0;
    for (size_t i = 0; i < Histogram::kBoundsSeconds.size(); ++i) {
      const double bound = Histogram::kBoundsSeconds[i];
      count += histogram.counts[i];
      if (bound >= least_seconds && bound <= most_seconds) shown.bucket.push_back({count, bound});
    }
    shown.bucket.push_back({shown.sample_count, kInfinity});
  }

  std::string Text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  Families& Add(const char* name, const char* help, MetricType type) {
    families_.push_back({.name = std::string("lapse_") + name, .help = help, .type = type});
    return *this;
  }

  std::vector<prometheus::MetricFamily> families_;
};

void AddState(Node& node, bool is_replica, Families& out) {
  const v1::Position position = node.Header().position();
  out.Gauge("node_info", "The node's role and version.")
      .With(1, {{"role", is_replica ? "replica" : "primary"}, {"version", LAPSE_VERSION}});
  out.Gauge("start_time_seconds", "When the node started, in Unix time.")
      .With(static_cast<double>(node.created_at_unix_ms()) / 1000);
  out.Gauge("loading", "Whether the node is loading its files or a full sync.")
      .With(node.loading());
  out.Gauge("ready", "Whether /readyz succeeds.").With(CheckReady(node).ok());
  out.Gauge("epoch", "The number of the epoch that the node is in.").With(position.epoch_number());
  out.Gauge("applied_sequence", "The last record that reads can see.").With(position.sequence());
}

void AddUpstream(Node& node, Families& out) {
  const Links::Upstream link = node.links().upstream();
  const bool link_up = link.connected && !node.loading();
  // Only the other end can say how much there is.
  const bool is_known = link_up && link.heard_at > node.clock().Monotonic() - kLongSilence;
  const LogDistance unapplied = node.applier().lag().unapplied();
  out.Gauge("replication_lag_seconds",
            "The most by which this replica may be behind the primary. +Inf while unknown.")
      .With(absl::ToDoubleSeconds(node.applier().lag().time().value_or(absl::InfiniteDuration())));
  out.Gauge("replication_lag_records",
            "Records that this replica has yet to apply. NaN while unknown.")
      .With(is_known ? unapplied.records : kNan);
  out.Gauge("replication_lag_bytes", "Log that this replica has yet to apply. NaN while unknown.")
      .With(is_known ? unapplied.bytes : kNan);
  out.Gauge("replication_link_up", "Whether this replica is connected and not in a full sync.")
      .With(link_up);
  out.Gauge("replication_paused", "Whether this replica has been told to stop applying.")
      .With(node.applier().faults().paused());
}

// A replica that has reconnected may leave a dead stream, and those behind a NAT may share an
// address. Of the streams that are alive, the one that is furthest behind stands for all.
std::map<std::string, Sender::Progress> ProgressByAddress(const Links& links) {
  const auto rank = [](const Sender::Progress& progress) {
    return std::tuple(progress.silence <= kLongSilence, progress.loading, progress.lag);
  };
  std::map<std::string, Sender::Progress> replicas;
  for (const Links::Replica& link : links.replicas()) {
    const auto kept =
        replicas.emplace(JoinHostPort(link.host, link.grpc_port), link.progress).first;
    if (rank(link.progress) > rank(kept->second)) kept->second = link.progress;
  }
  return replicas;
}

void AddReplicas(const Links& links, Families& out) {
  const auto replicas = ProgressByAddress(links);
  const auto add_each = [&](double in_full_sync, auto value_of) {
    for (const auto& [address, progress] : replicas) {
      out.With(progress.loading ? in_full_sync : value_of(progress), {{"replica", address}});
    }
  };
  out.Gauge("connected_replicas", "Replicas that follow this node directly.").With(replicas.size());
  out.Gauge("replica_lag_seconds",
            "The age of the oldest record that a replica has not confirmed. +Inf in a full sync.");
  add_each(kInfinity, [](const auto& progress) { return absl::ToDoubleSeconds(progress.lag); });
  out.Gauge("replica_lag_records", "Records that a replica has not confirmed. NaN in a full sync.");
  add_each(kNan, [](const auto& progress) { return progress.unapplied.records; });
  out.Gauge("replica_lag_bytes", "Log that a replica has not confirmed. NaN in a full sync.");
  add_each(kNan, [](const auto& progress) { return progress.unapplied.bytes; });
}

void AddSyncs(const Counters& counters, Families& out) {
  out.Counter("syncs_served_total", "Streams to replicas that began with a snapshot, or resumed.")
      .With(counters.Total(Counter::kFullSyncs), {{"kind", "full"}})
      .With(counters.Total(Counter::kResumes), {{"kind", "partial"}});
  out.Counter("syncs_received_total",
              "Streams to this node that began with a snapshot, or resumed.")
      .With(counters.Total(Counter::kFullSyncsReceived), {{"kind", "full"}})
      .With(counters.Total(Counter::kResumesReceived), {{"kind", "partial"}});
}

void AddFailover(Node& node, const v1::Failover& cluster, Families& out) {
  out.Counter("elections_total", "Elections that this node has seen since it started.");
  for (int number = v1::ELECTION_CAUSE_FIRST; number <= v1::ElectionCause_MAX; ++number) {
    const auto cause = static_cast<v1::ElectionCause>(number);
    const auto name = absl::StripPrefix(v1::ElectionCause_Name(cause), "ELECTION_CAUSE_");
    out.With(node.failover().CountElections(cause), {{"cause", absl::AsciiStrToLower(name)}});
  }
  out.Gauge("etcd_failing", "Whether this node is kept from taking part in elections.")
      .With(!cluster.etcd_error().empty());
  out.Gauge("primary_missing", "Whether etcd has named no primary, or this one lacks its lease.")
      .With(node.uses_etcd() && (cluster.primary_address().empty() || cluster.lost_lease()));
  out.Gauge("leads_by_promises", "Whether this primary goes on without etcd.")
      .With(cluster.leads_by_promises());
  const SetAsideFiles::Summary set_aside = node.journal().set_aside().Summarize();
  out.Counter("set_aside_records_total", "Records that this node dropped and set aside.")
      .With(set_aside.records);
  out.Gauge("set_aside_files", "Files in dir that hold writes which it had to drop.")
      .With(set_aside.paths.size());
  out.Gauge("set_aside_bytes", "The size of those files together.").With(set_aside.bytes);
}

void AddMembers(const v1::Failover& cluster, Families& out) {
  std::set<std::string> registered;
  for (const v1::ClusterMember& member : cluster.members()) registered.insert(member.address());
  std::set<std::string> members = registered;
  members.insert(cluster.in_sync_addresses().begin(), cluster.in_sync_addresses().end());
  members.insert(cluster.awaited_addresses().begin(), cluster.awaited_addresses().end());
  members.insert(cluster.absent_addresses().begin(), cluster.absent_addresses().end());
  const auto add_each = [&](const auto& listed) {
    for (const std::string& address : members) {
      out.With(std::ranges::count(listed, address) > 0, {{"member", address}});
    }
  };
  out.Gauge("member_registered", "Whether a member of the cluster holds a lease in etcd.");
  add_each(registered);
  out.Gauge("member_in_sync", "Whether a member is in the in-sync set, and so may be elected.");
  add_each(cluster.in_sync_addresses());
  out.Gauge("member_awaited", "Whether an election waits for a member.");
  add_each(cluster.awaited_addresses());
}

void AddStaleness(Node& node, const StoreStats& stats, Families& out) {
  out.Distribution("inconsistency_window_seconds",
                   "On a replica, the time from a key's deadline to applying its DEL.",
                   node.applier().lag().inconsistency_window().Read(), 0.001, 500);
  out.Distribution("expiry_delay_seconds",
                   "On a primary, the time from a key's deadline to its removal.",
                   stats.expiry_delay, 0.001, 500);
  out.Counter("due_reads_total", "Reads of keys that were held past their deadline.")
      .With(stats.counters.due_reads_served, {{"outcome", "served"}})
      .With(stats.counters.due_reads_hidden, {{"outcome", "hidden"}});
  out.Counter("stale_reads_refused_total", "Reads refused for their staleness limit or token.")
      .With(node.counters().Total(Counter::kStaleReadsRefused));
}

void AddKeyspace(const StoreStats& stats, Families& out) {
  out.Counter("expired_keys_total", "Keys that this node expired, on access or by itself.")
      .With(stats.counters.expired_lazily, {{"mode", "lazy"}})
      .With(stats.counters.expired_actively, {{"mode", "active"}});
  out.Counter("evicted_keys_total", "Keys that this node evicted.").With(stats.counters.evicted);
  out.Counter("keyspace_hits_total", "Reads that found their key.").With(stats.counters.hits);
  out.Counter("keyspace_misses_total", "Reads that did not find their key.")
      .With(stats.counters.misses);
  out.Gauge("keys", "Keys in all databases, due ones included.").With(stats.total.keys);
  out.Gauge("expiring_keys", "Keys that have a deadline.").With(stats.total.with_deadline);
}

void AddResources(Node& node, Families& out) {
  const Log& log = node.log();
  const uint64_t start_byte = log.files().start().byte;
  out.Gauge("memory_used_bytes", "The memory that is compared with the limit.")
      .With(node.store().used_bytes());
  out.Gauge("memory_limit_bytes", "The option maxmemory. 0 is no limit.")
      .With(node.options().max_memory_bytes());
  out.Gauge("memory_resident_bytes", "The resident memory of the process.").With(ResidentBytes());
  out.Gauge("log_size_bytes", "The size of the log and its snapshot.")
      .With(node.journal().snapshot_bytes() + log.files().end().byte - start_byte);
  out.Gauge("log_writable",
            "Whether the log can be written and synced, and has room for more data.")
      .With(!log.failing() && !log.throttle().full());
  out.Counter("log_write_waits_total", "Times that a write waited for room in the log.")
      .With(log.throttle().waits());
  out.Distribution("log_fsync_seconds", "How long each sync of the log took.",
                   log.fsync_durations(), 1e-4, 10);
}

void AddCommands(Node& node, Families& out) {
  const Counters& counters = node.counters();
  out.Counter("commands_total", "Commands that were run, over RESP and gRPC.");
  for (const Command& command : node.commands().rows()) {
    out.With(counters.Total(command.number, Tally::kCalls),
             {{"command", std::string(command.name)}});
  }
  out.Counter("command_errors_total", "Replies that were errors.")
      .With(counters.Total(Counter::kErrorReplies));
  out.Distribution("command_duration_seconds",
                   "How long commands took to run, with their wait for locks.",
                   counters.command_durations(), 1e-6, 10);
  out.Gauge("connected_clients", "Connections of Redis clients.")
      .With(node.port().connected_clients.load());
  out.Gauge("client_memory_bytes", "Memory that holds clients' requests and replies.")
      .With(node.client_memory().used_bytes());
  out.Counter("evicted_clients_total", "Clients that were closed for the memory that they took.")
      .With(counters.Total(Counter::kEvictedClients));
}

}  // namespace

std::string Exposition(Node& node) {
  const StoreStats stats = node.store().Stats();
  const v1::Failover cluster = ReportFailover(node);
  const bool is_replica = node.roles().ShownPrimary().has_value();
  Families families;
  AddState(node, is_replica, families);
  if (is_replica) AddUpstream(node, families);
  AddReplicas(node.links(), families);
  AddSyncs(node.counters(), families);
  AddFailover(node, cluster, families);
  AddMembers(cluster, families);
  AddStaleness(node, stats, families);
  AddKeyspace(stats, families);
  AddResources(node, families);
  AddCommands(node, families);
  return families.Text();
}

}  // namespace lapse
