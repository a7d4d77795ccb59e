#include "node/metrics/reading.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/address.h"
#include "node/assembly/node.h"
#include "node/exec/command.h"
#include "node/exec/read_bounds.h"
#include "node/failover/election_status.h"

namespace lapse {
namespace {

// Each end of a link speaks many times in this while, unless it is cut or frozen.
constexpr absl::Duration kLongSilence = absl::Seconds(1);
// Between two regular probes the lag of a healthy replica rises to half of this.
constexpr absl::Duration kLeastLagThatIsStale = absl::Milliseconds(100);

Reading::Upstream ReadUpstream(Node& node) {
  const Links::Upstream link = node.links().upstream();
  Applier& applier = node.applier();
  Reading::Upstream upstream{.link_up = link.connected && !node.loading(),
                             .paused = applier.faults().paused(),
                             .lag = {.time = applier.lag().time()}};
  // Only the other end can say how much there is.
  if (upstream.link_up && link.heard_at > node.clock().Monotonic() - kLongSilence) {
    const LogDistance unapplied = applier.lag().unapplied();
    upstream.lag.records = unapplied.records;
    upstream.lag.bytes = unapplied.bytes;
  }
  return upstream;
}

std::vector<Reading::Replica> ReadReplicas(Node& node) {
  std::vector<Reading::Replica> replicas;
  for (const Links::Replica& link : node.links().replicas()) {
    const Sender::Progress& progress = link.progress;
    const Reading::Lag lag{progress.lag, progress.unapplied.records, progress.unapplied.bytes};
    replicas.push_back({.address = JoinHostPort(link.host, link.grpc_port),
                        .lag = progress.loading ? Reading::Lag() : lag,
                        .silence = progress.silence});
  }
  // A replica that has reconnected may leave a dead stream, and those behind a NAT may share an
  // address. Of the streams that are alive, the one that is furthest behind stands for all.
  std::ranges::sort(replicas, {}, [](const Reading::Replica& replica) {
    return std::tuple(replica.address, replica.silence > kLongSilence,
                      -replica.lag.time.value_or(absl::InfiniteDuration()));
  });
  const auto repeated = std::ranges::unique(replicas, {}, &Reading::Replica::address);
  replicas.erase(repeated.begin(), repeated.end());
  return replicas;
}

void ReadCommands(Node& node, Reading& reading) {
  const Counters& counters = node.counters();
  for (const Command& command : node.commands().rows()) {
    const uint64_t calls = counters.Total(command.number, Tally::kCalls);
    reading.commands.push_back({command.name, calls});
    reading.command_calls += calls;
  }
  reading.command_errors = counters.Total(Counter::kErrorReplies);
  reading.command_duration = counters.command_durations();
}

void ReadFailover(Node& node, Reading& reading) {
  const ElectionStatus& election_status = node.failover();
  for (int number = v1::ELECTION_CAUSE_FIRST; number <= v1::ElectionCause_MAX; ++number) {
    const auto cause = static_cast<v1::ElectionCause>(number);
    const std::string& name = v1::ElectionCause_Name(cause);
    reading.elections.push_back({absl::AsciiStrToLower(absl::StripPrefix(name, "ELECTION_CAUSE_")),
                                 election_status.CountElections(cause)});
  }
  const v1::Failover cluster = ReportFailover(node);
  auto& members = reading.members;
  for (const auto& member : cluster.members()) members[member.address()].registered = true;
  for (const std::string& address : cluster.in_sync_addresses()) members[address].in_sync = true;
  for (const std::string& address : cluster.awaited_addresses()) members[address].awaited = true;
  for (const std::string& address : cluster.absent_addresses()) members.try_emplace(address);
  reading.leads_by_promises = cluster.leads_by_promises();
  reading.etcd_failing = !cluster.etcd_error().empty();
  reading.primary_missing =
      election_status.enabled() && (cluster.primary_address().empty() || cluster.lost_lease());
  const SetAsideFiles::Summary set_aside = node.journal().set_aside().Summarize();
  reading.set_aside_records = set_aside.records;
  reading.set_aside_files = set_aside.paths.size();
  reading.set_aside_bytes = set_aside.bytes;
}

}  // namespace

Reading ReadNode(Node& node) {
  const StoreStats stats = node.store().Stats();
  const Options options = node.options();
  const Counters& counters = node.counters();
  const v1::Position position = node.Header().position();
  const Log& log = node.log();
  const uint64_t log_start_byte = log.files().start().byte;
  Reading reading{
      .started_at_unix_ms = node.created_at_unix_ms(),
      .loading = node.loading(),
      .readiness = CheckReady(node),
      .epoch = position.epoch_number(),
      .applied_sequence = position.sequence(),
      .replicas = ReadReplicas(node),
      .syncs_served = {counters.Total(Counter::kFullSyncs), counters.Total(Counter::kResumes)},
      .syncs_received = {counters.Total(Counter::kFullSyncsReceived),
                         counters.Total(Counter::kResumesReceived)},
      .inconsistency_window = node.applier().lag().inconsistency_window().Read(),
      .expiry_delay = stats.expiry_delay,
      .store = stats.counters,
      .stale_reads_refused = counters.Total(Counter::kStaleReadsRefused),
      .keys = stats.total.keys,
      .expiring_keys = stats.total.with_deadline,
      .memory_used_bytes = node.store().used_bytes(),
      .memory_limit_bytes = static_cast<size_t>(options.max_memory_bytes),
      .memory_resident_bytes = ResidentBytes(),
      .log_size_bytes = node.journal().snapshot_bytes() + log.files().end().byte - log_start_byte,
      .log_writable = !log.failing(),
      .log_fsync = log.fsync_durations(),
      .connected_clients = node.port().connected_clients};
  if (node.roles().ShownPrimary()) reading.upstream = ReadUpstream(node);
  ReadCommands(node, reading);
  ReadFailover(node, reading);
  return reading;
}

v1::Failover ReportFailover(Node& node) {
  v1::Failover cluster = node.failover().Read();
  const auto self = std::ranges::find(cluster.members(), node.run_id(), &v1::ClusterMember::run_id);
  const bool elected =
      self != cluster.members().end() && self->address() == cluster.primary_address();
  cluster.set_lost_lease(elected && !cluster.has_lease_left());
  return cluster;
}

absl::Status CheckReady(Node& node) {
  if (node.loading()) return absl::UnavailableError("the node is loading");
  if (!node.serving()) return absl::UnavailableError("the replica has not yet synced");
  if (node.is_primary()) return absl::OkStatus();
  if (!node.is_replica()) return absl::UnavailableError("the node holds no lease in etcd");
  const LiveOptions& options = node.live_options();
  if (!options.serve_stale_data && !node.links().upstream_connected()) {
    return absl::UnavailableError("the link is down, and replica-serve-stale-data is no");
  }
  const int64_t limit_ms = options.max_staleness_ms;
  const absl::Duration limit = std::max(absl::Milliseconds(limit_ms), kLeastLagThatIsStale);
  if (limit_ms == 0 || node.fresh_as_of() >= node.clock().Monotonic() - limit) {
    return absl::OkStatus();
  }
  return absl::UnavailableError(
      absl::StrCat(DescribeStaleness(node), ", and replica-max-staleness-ms is ", limit_ms));
}

size_t ResidentBytes() {
  size_t mapped_pages = 0;
  size_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

}  // namespace lapse
