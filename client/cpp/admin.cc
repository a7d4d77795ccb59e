#include "lapse/admin.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "client/cpp/rpc/connection.h"
#include "client/cpp/rpc/messages.h"
#include "common/check.h"
#include "common/text.h"
#include "lapse/url.h"
#include "lapse/v1/admin.pb.h"

namespace lapse::sdk {
namespace {

using internal::EnumOf;
using internal::FromProto;

static_assert(static_cast<int>(Role::kReplica) == v1::ROLE_REPLICA);
static_assert(static_cast<int>(LinkState::kStreaming) == v1::LINK_STATE_STREAMING);
static_assert(static_cast<int>(Difference::Kind::kDeadline) == v1::DIFFERENCE_KIND_DEADLINE);

Upstream FromProto(const v1::Upstream& link) {
  return {.address = link.address(),
          .state = EnumOf(link.state(), LinkState::kStreaming),
          .error = link.error(),
          .received = FromProto(link.received()),
          .lag = link.has_lag() ? std::optional(FromProto(link.lag())) : std::nullopt,
          .paused = link.paused(),
          .apply_delay = FromProto(link.apply_delay()),
          .due_reads_served = link.due_reads_served(),
          .due_reads_hidden = link.due_reads_hidden()};
}

Failover FromProto(const v1::Failover& view) {
  const auto list = [](const auto& all) {
    return std::vector<std::string>(all.begin(), all.end());
  };
  Failover failover{.cluster_name = view.cluster_name(),
                    .primary_address = view.primary_address(),
                    .obstacle = view.obstacle(),
                    .etcd_error = view.etcd_error(),
                    .in_sync_addresses = list(view.in_sync_addresses()),
                    .awaited_addresses = list(view.awaited_addresses()),
                    .absent_addresses = list(view.absent_addresses()),
                    .max_loss = FromProto(view.max_loss()),
                    .leads_by_promises = view.leads_by_promises(),
                    .lost_lease = view.lost_lease(),
                    .etcd_warning = view.etcd_warning()};
  if (view.has_lease_left()) failover.lease_left = FromProto(view.lease_left());
  for (const v1::ClusterMember& member : view.members()) {
    failover.members.push_back({member.address(), member.run_id(), member.priority()});
  }
  for (const v1::Election& election : view.elections()) {
    const std::string& cause = v1::ElectionCause_Name(election.cause());
    failover.elections.push_back(
        {.epoch_number = election.epoch_number(),
         .winner = election.winner(),
         .cause = absl::AsciiStrToLower(absl::StripPrefix(cause, "ELECTION_CAUSE_")),
         .reason = election.reason(),
         .time = absl::FromUnixSeconds(election.time().seconds())});
  }
  return failover;
}

NodeStatus FromProto(const v1::StatusResponse& response) {
  NodeStatus status{.role = EnumOf(response.header().role(), Role::kReplica),
                    .position = FromProto(response.header().position()),
                    .version = response.version(),
                    .loading = response.loading(),
                    .keys = response.keys(),
                    .keys_with_deadline = response.keys_with_deadline(),
                    .expired_keys = response.expired_keys(),
                    .used_memory_bytes = response.used_memory_bytes(),
                    .log_error = response.log_error(),
                    .loaded_percent = response.loaded_percent(),
                    .writes_paused = response.writes_paused(),
                    .resp_port = response.resp_port(),
                    .run_id = response.run_id()};
  status.set_aside_files = {response.set_aside_files().begin(), response.set_aside_files().end()};
  status.set_aside_bytes = response.set_aside_bytes();
  status.set_aside_records = response.set_aside_records();
  if (response.has_upstream()) status.upstream = FromProto(response.upstream());
  if (response.has_failover()) status.failover = FromProto(response.failover());
  for (const v1::Downstream& replica : response.replicas()) {
    status.replicas.push_back({.address = replica.address(),
                               .state = EnumOf(replica.state(), LinkState::kStreaming),
                               .applied_sequence = replica.applied_sequence(),
                               .lag = FromProto(replica.lag()),
                               .resp_port = replica.resp_port()});
  }
  return status;
}

Sample FromProto(const v1::Sample& sample, absl::Duration uptime) {
  return {.age = uptime - absl::Milliseconds(sample.uptime_ms()),
          .interval = absl::Milliseconds(sample.interval_ms()),
          .lag = sample.has_lag_us() ? std::optional(absl::Microseconds(sample.lag_us()))
                                     : std::nullopt,
          .used_memory_bytes = sample.used_memory_bytes(),
          .commands = sample.commands(),
          .hits = sample.hits(),
          .misses = sample.misses(),
          .due_reads_served = sample.due_reads_served(),
          .due_reads_hidden = sample.due_reads_hidden(),
          .stale_reads_refused = sample.stale_reads_refused(),
          .expired_keys = sample.expired_keys(),
          .evicted_keys = sample.evicted_keys()};
}

NodeActivity FromProto(const v1::ActivityResponse& response) {
  NodeActivity activity{.status = FromProto(response.status()),
                        .ready = response.ready(),
                        .memory_limit_bytes = response.memory_limit_bytes()};
  for (const v1::Sample& sample : response.samples()) {
    activity.samples.push_back(FromProto(sample, FromProto(response.uptime())));
  }
  for (const v1::WindowBucket& bucket : response.inconsistency_window()) {
    activity.inconsistency_window.push_back(
        {bucket.has_limit() ? FromProto(bucket.limit()) : absl::InfiniteDuration(), bucket.keys()});
  }
  for (const v1::Neighbour& replica : response.replicas()) {
    if (replica.has_gone_for()) {
      activity.departed_replicas.push_back(replica.address());
    } else {
      activity.link_addresses.emplace(replica.address(), replica.link_address());
    }
  }
  return activity;
}

}  // namespace

AdminClient::AdminClient(std::shared_ptr<internal::Connection> connection, absl::Duration timeout)
    : connection_(std::move(connection)), timeout_(timeout) {}

absl::StatusOr<AdminClient> AdminClient::ConnectToNode(std::string_view url,
                                                       const ClientOptions& options) {
  LAPSE_ASSIGN_OR_RETURN(const Url parsed, ParseUrl(url));
  const ClientOptions merged = parsed.Over(options);
  LAPSE_ASSIGN_OR_RETURN(auto access, internal::LoadAccess(merged.credentials));
  return AdminClient(
      std::make_shared<internal::Connection>(parsed.addresses.front(), std::move(access)),
      merged.timeout);
}

AdminClient AdminClient::WithTimeout(absl::Duration timeout) const {
  return {connection_, timeout};
}

const std::string& AdminClient::address() const { return connection_->address(); }

absl::StatusOr<NodeStatus> AdminClient::Status() const {
  LAPSE_ASSIGN_OR_RETURN(const auto response,
                         connection_->Call<v1::StatusResponse>(v1::StatusRequest(), timeout_));
  return FromProto(response);
}

absl::StatusOr<NodeActivity> AdminClient::Activity(absl::Duration span) const {
  v1::ActivityRequest request;
  internal::ToProto(span, *request.mutable_span());
  LAPSE_ASSIGN_OR_RETURN(const auto response,
                         connection_->Call<v1::ActivityResponse>(request, timeout_));
  return FromProto(response);
}

absl::StatusOr<std::map<std::string, std::string>> AdminClient::GetOptions(
    std::string_view pattern) const {
  v1::GetOptionsRequest request;
  request.set_pattern(pattern.data(), pattern.size());
  LAPSE_ASSIGN_OR_RETURN(const auto response,
                         connection_->Call<v1::GetOptionsResponse>(request, timeout_));
  return std::map<std::string, std::string>(response.options().begin(), response.options().end());
}

absl::Status AdminClient::SetOptions(const std::map<std::string, std::string>& options) const {
  v1::SetOptionsRequest request;
  request.mutable_options()->insert(options.begin(), options.end());
  return connection_->Call<v1::SetOptionsResponse>(request, timeout_).status();
}

absl::StatusOr<Position> AdminClient::PauseWrites(absl::Duration duration) const {
  v1::PauseWritesRequest request;
  internal::ToProto(duration, *request.mutable_duration());
  LAPSE_ASSIGN_OR_RETURN(const auto response,
                         connection_->Call<v1::PauseWritesResponse>(request, timeout_));
  return FromProto(response.header().position());
}

absl::StatusOr<std::string> AdminClient::Reach(const std::string& address) const {
  // What the node gives the address, so that its reason comes before this call's own timeout.
  constexpr absl::Duration kDialTime = absl::Seconds(2);
  v1::ReachRequest request;
  request.set_address(address);
  LAPSE_ASSIGN_OR_RETURN(const auto response,
                         connection_->Call<v1::ReachResponse>(request, kDialTime + timeout_));
  return response.run_id();
}

absl::StatusOr<Position> AdminClient::Promote(absl::Duration wait, bool force) const {
  v1::PromoteRequest request;
  internal::ToProto(wait, *request.mutable_wait());
  request.set_force(force);
  LAPSE_ASSIGN_OR_RETURN(const auto response,
                         connection_->Call<v1::PromoteResponse>(request, wait + timeout_));
  return FromProto(response.header().position());
}

absl::Status AdminClient::RemoveMember(std::string_view address) const {
  // No address has other bytes, and the request could not hold all of them.
  if (!std::ranges::all_of(address, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError(Quoted(address) + " is not an address such as HOST:PORT");
  }
  v1::RemoveMemberRequest request;
  request.set_address(address.data(), address.size());
  return connection_->Call<v1::RemoveMemberResponse>(request, timeout_).status();
}

absl::StatusOr<Verification> AdminClient::Verify() const {
  LAPSE_ASSIGN_OR_RETURN(const auto response,
                         connection_->Call<v1::VerifyResponse>(v1::VerifyRequest(), timeout_));
  Verification result{.compared_keys = response.compared_keys(),
                      .equal = response.differing_intervals() == 0,
                      .more_differences = response.more_differences()};
  for (const v1::Difference& difference : response.differences()) {
    result.differences.push_back({.database = difference.database(),
                                  .key = difference.key(),
                                  .kind = EnumOf(difference.kind(), Difference::Kind::kDeadline)});
  }
  return result;
}

absl::StatusOr<Position> AdminClient::PauseReplica() const {
  LAPSE_ASSIGN_OR_RETURN(const auto response, connection_->Call<v1::PauseReplicaResponse>(
                                                  v1::PauseReplicaRequest(), timeout_));
  return FromProto(response.header().position());
}

absl::StatusOr<StepResult> AdminClient::StepReplica(uint32_t count) const {
  // On the wire, 0 would mean 1.
  if (count == 0) return absl::InvalidArgumentError("a step applies at least one write");
  v1::StepReplicaRequest request;
  request.set_count(count);
  LAPSE_ASSIGN_OR_RETURN(const auto response,
                         connection_->Call<v1::StepReplicaResponse>(request, timeout_));
  return StepResult{.applied = response.applied(),
                    .records = {response.records().begin(), response.records().end()},
                    .position = FromProto(response.header().position())};
}

absl::Status AdminClient::ResumeReplica() const {
  return connection_->Call<v1::ResumeReplicaResponse>(v1::ResumeReplicaRequest(), timeout_)
      .status();
}

}  // namespace lapse::sdk
