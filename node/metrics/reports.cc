#include "node/metrics/reports.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <optional>

#include "absl/strings/str_cat.h"
#include "common/address.h"
#include "common/text.h"
#include "node/assembly/node.h"
#include "node/core/proto_times.h"
#include "node/exec/read_bounds.h"
#include "node/metrics/recorder.h"

namespace lapse {
namespace {

// Between two regular probes the lag of a healthy replica rises to half of this.
constexpr absl::Duration kLeastLagThatIsStale = absl::Milliseconds(100);

void ReportUpstream(Node& node, const PrimaryAddress& primary, const StoreCounters& counters,
                    v1::Upstream& report) {
  const Links::Upstream link = node.links().upstream();
  Applier& applier = node.applier();
  const v1::LinkState if_up = node.loading() ? v1::LINK_STATE_SYNCING : v1::LINK_STATE_STREAMING;
  report.set_address(link.AddressOf(primary));
  report.set_state(link.connected ? if_up : v1::LINK_STATE_DOWN);
  report.set_error(link.error);
  *report.mutable_received() =
      node.journal().lineage().PositionAt(node.log().files().end().sequence);
  if (const auto lag = applier.lag().time()) *report.mutable_lag() = ToProto(*lag);
  report.set_paused(applier.faults().paused());
  *report.mutable_apply_delay() = ToProto(applier.faults().delay());
  report.set_due_reads_served(counters.due_reads_served);
  report.set_due_reads_hidden(counters.due_reads_hidden);
}

void ReportDownstream(const Links::Replica& replica, v1::Downstream& report) {
  report.set_address(JoinHostPort(replica.host, replica.grpc_port));
  report.set_state(replica.progress.loading ? v1::LINK_STATE_SYNCING : v1::LINK_STATE_STREAMING);
  report.set_resp_port(replica.resp_port);
  report.set_applied_sequence(replica.progress.applied_sequence);
  *report.mutable_lag() = ToProto(replica.progress.lag);
}

}  // namespace

void ReportStatus(Node& node, v1::StatusResponse& response) {
  // The header comes first, so that the figures are no older than its position.
  *response.mutable_header() = node.Header();
  const StoreStats stats = node.store().Stats();
  response.set_version(LAPSE_VERSION);
  response.set_loading(node.loading());
  if (response.loading()) response.set_loaded_percent(node.journal().load_progress().percent());
  response.set_writes_paused(node.admission().writes_paused());
  response.set_resp_port(node.options().resp_port());
  response.set_run_id(node.run_id());
  response.set_keys(stats.total.keys);
  response.set_keys_with_deadline(stats.total.with_deadline);
  response.set_expired_keys(stats.counters.expired());
  response.set_used_memory_bytes(node.store().used_bytes());
  response.set_log_error(Printable(MessageOf(node.log().error())));
  const SetAsideFiles::Summary set_aside = node.journal().set_aside().Summarize();
  for (const std::string& path : set_aside.paths) response.add_set_aside_files(Printable(path));
  response.set_set_aside_bytes(set_aside.bytes);
  response.set_set_aside_records(set_aside.records);
  if (const std::optional<PrimaryAddress> primary = node.roles().ShownPrimary()) {
    ReportUpstream(node, *primary, stats.counters, *response.mutable_upstream());
  }
  if (node.failover().enabled()) *response.mutable_failover() = ReportFailover(node);
  for (const Links::Replica& replica : node.links().replicas()) {
    ReportDownstream(replica, *response.add_replicas());
  }
}

v1::ActivityResponse ReportActivity(Node& node, const Recorder& recorder, absl::Duration span) {
  v1::ActivityResponse report;
  ReportStatus(node, *report.mutable_status());
  *report.mutable_header() = report.status().header();
  report.set_ready(CheckReady(node).ok());
  const Options options = node.options();
  report.set_memory_limit_bytes(options.max_memory_bytes());
  if (options.primary && !options.primary->host.empty()) {
    v1::Neighbour& upstream = *report.mutable_upstream();
    upstream.set_address(node.links().upstream().AddressOf(*options.primary));
    upstream.set_link_address(options.primary->ToString());
  }
  recorder.Report(span, report);
  return report;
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
  if (const absl::Status shortage = node.applier().shortage().status(); !shortage.ok()) {
    return absl::UnavailableError(shortage.message());
  }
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
