#include "node/metrics/exposition.h"

#include <prometheus/text_serializer.h>

#include <limits>
#include <optional>
#include <utility>
#include <vector>

namespace lapse {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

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

// An unknown lag passes every threshold, and so sets off every alert.
double Seconds(const std::optional<absl::Duration>& lag) {
  return lag ? absl::ToDoubleSeconds(*lag) : kInfinity;
}

double Amount(const std::optional<uint64_t>& amount) {
  return amount ? static_cast<double>(*amount) : std::numeric_limits<double>::quiet_NaN();
}

void AddState(const Reading& node, Families& out) {
  out.Gauge("node_info", "The node's role and version.")
      .With(1, {{"role", node.upstream ? "replica" : "primary"}, {"version", LAPSE_VERSION}});
  out.Gauge("start_time_seconds", "When the node started, in Unix time.")
      .With(static_cast<double>(node.started_at_unix_ms) / 1000);
  out.Gauge("loading", "Whether the node is loading its files or a full sync.").With(node.loading);
  out.Gauge("ready", "Whether /readyz succeeds.").With(node.readiness.ok());
  out.Gauge("epoch", "The number of the epoch that the node is in.").With(node.epoch);
  out.Gauge("applied_sequence", "The last record that reads can see.").With(node.applied_sequence);
}

void AddUpstream(const Reading::Upstream& upstream, Families& out) {
  out.Gauge("replication_lag_seconds",
            "The most by which this replica may be behind the primary. +Inf while unknown.")
      .With(Seconds(upstream.lag.time));
  out.Gauge("replication_lag_records",
            "Records that this replica has yet to apply. NaN while unknown.")
      .With(Amount(upstream.lag.records));
  out.Gauge("replication_lag_bytes", "Log that this replica has yet to apply. NaN while unknown.")
      .With(Amount(upstream.lag.bytes));
  out.Gauge("replication_link_up", "Whether this replica is connected and not in a full sync.")
      .With(upstream.link_up);
  out.Gauge("replication_paused", "Whether this replica has been told to stop applying.")
      .With(upstream.paused);
}

void AddReplicas(const std::vector<Reading::Replica>& replicas, Families& out) {
  const auto add_each = [&](auto value_of) {
    for (const Reading::Replica& replica : replicas) {
      out.With(value_of(replica.lag), {{"replica", replica.address}});
    }
  };
  out.Gauge("connected_replicas", "Replicas that follow this node directly.").With(replicas.size());
  out.Gauge("replica_lag_seconds",
            "The age of the oldest record that a replica has not confirmed. +Inf in a full sync.");
  add_each([](const Reading::Lag& lag) { return Seconds(lag.time); });
  out.Gauge("replica_lag_records", "Records that a replica has not confirmed. NaN in a full sync.");
  add_each([](const Reading::Lag& lag) { return Amount(lag.records); });
  out.Gauge("replica_lag_bytes", "Log that a replica has not confirmed. NaN in a full sync.");
  add_each([](const Reading::Lag& lag) { return Amount(lag.bytes); });
}

void AddSyncs(const Reading& node, Families& out) {
  out.Counter("syncs_served_total", "Streams to replicas that began with a snapshot, or resumed.")
      .With(node.syncs_served.full, {{"kind", "full"}})
      .With(node.syncs_served.partial, {{"kind", "partial"}});
  out.Counter("syncs_received_total",
              "Streams to this node that began with a snapshot, or resumed.")
      .With(node.syncs_received.full, {{"kind", "full"}})
      .With(node.syncs_received.partial, {{"kind", "partial"}});
}

void AddFailover(const Reading& node, Families& out) {
  out.Counter("elections_total", "Elections that this node has seen since it started.");
  for (const auto& [cause, count] : node.elections) out.With(count, {{"cause", cause}});
  out.Gauge("etcd_failing", "Whether this node is kept from taking part in elections.")
      .With(node.etcd_failing);
  out.Gauge("primary_missing", "Whether etcd has named no primary, or this one lacks its lease.")
      .With(node.primary_missing);
  out.Gauge("leads_by_promises", "Whether this primary goes on without etcd.")
      .With(node.leads_by_promises);
  out.Counter("set_aside_records_total", "Records that this node dropped and set aside.")
      .With(node.set_aside_records);
  out.Gauge("set_aside_files", "Files in dir that hold writes which it had to drop.")
      .With(node.set_aside_files);
  out.Gauge("set_aside_bytes", "The size of those files together.").With(node.set_aside_bytes);
}

void AddMembers(const Reading& node, Families& out) {
  const auto add_each = [&](bool Reading::Member::* flag) {
    for (const auto& [address, member] : node.members) {
      out.With(member.*flag, {{"member", address}});
    }
  };
  out.Gauge("member_registered", "Whether a member of the cluster holds a lease in etcd.");
  add_each(&Reading::Member::registered);
  out.Gauge("member_in_sync", "Whether a member is in the in-sync set, and so may be elected.");
  add_each(&Reading::Member::in_sync);
  out.Gauge("member_awaited", "Whether an election waits for a member.");
  add_each(&Reading::Member::awaited);
}

void AddStaleness(const Reading& node, Families& out) {
  out.Distribution("inconsistency_window_seconds",
                   "On a replica, the time from a key's deadline to applying its DEL.",
                   node.inconsistency_window, 0.001, 500);
  out.Distribution("expiry_delay_seconds",
                   "On a primary, the time from a key's deadline to its removal.",
                   node.expiry_delay, 0.001, 500);
  out.Counter("due_reads_total", "Reads of keys that were held past their deadline.")
      .With(node.store.due_reads_served, {{"outcome", "served"}})
      .With(node.store.due_reads_hidden, {{"outcome", "hidden"}});
  out.Counter("stale_reads_refused_total", "Reads refused for their staleness limit or token.")
      .With(node.stale_reads_refused);
}

void AddKeyspace(const Reading& node, Families& out) {
  out.Counter("expired_keys_total", "Keys that this node expired, on access or by itself.")
      .With(node.store.expired_lazily, {{"mode", "lazy"}})
      .With(node.store.expired_actively, {{"mode", "active"}});
  out.Counter("evicted_keys_total", "Keys that this node evicted.").With(node.store.evicted);
  out.Counter("keyspace_hits_total", "Reads that found their key.").With(node.store.hits);
  out.Counter("keyspace_misses_total", "Reads that did not find their key.")
      .With(node.store.misses);
  out.Gauge("keys", "Keys in all databases, due ones included.").With(node.keys);
  out.Gauge("expiring_keys", "Keys that have a deadline.").With(node.expiring_keys);
}

void AddResources(const Reading& node, Families& out) {
  out.Gauge("memory_used_bytes", "The memory that is compared with the limit.")
      .With(node.memory_used_bytes);
  out.Gauge("memory_limit_bytes", "The option maxmemory. 0 is no limit.")
      .With(node.memory_limit_bytes);
  out.Gauge("memory_resident_bytes", "The resident memory of the process.")
      .With(node.memory_resident_bytes);
  out.Gauge("log_size_bytes", "The size of the log and its snapshot.").With(node.log_size_bytes);
  out.Gauge("log_writable", "Whether the log can be written and synced.").With(node.log_writable);
  out.Distribution("log_fsync_seconds", "How long each sync of the log took.", node.log_fsync, 1e-4,
                   10);
}

void AddCommands(const Reading& node, Families& out) {
  out.Counter("commands_total", "Commands that were run, over RESP and gRPC.");
  for (const auto& [name, calls] : node.commands) out.With(calls, {{"command", std::string(name)}});
  out.Counter("command_errors_total", "Replies that were errors.").With(node.command_errors);
  out.Distribution("command_duration_seconds",
                   "How long commands took to run, with their wait for locks.",
                   node.command_duration, 1e-6, 10);
  out.Gauge("connected_clients", "Connections of Redis clients.").With(node.connected_clients);
}

}  // namespace

std::string Exposition(const Reading& reading) {
  Families families;
  AddState(reading, families);
  if (reading.upstream) AddUpstream(*reading.upstream, families);
  AddReplicas(reading.replicas, families);
  AddSyncs(reading, families);
  AddFailover(reading, families);
  AddMembers(reading, families);
  AddStaleness(reading, families);
  AddKeyspace(reading, families);
  AddResources(reading, families);
  AddCommands(reading, families);
  return families.Text();
}

}  // namespace lapse
