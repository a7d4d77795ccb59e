#include "node/grpc/admin_service.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <optional>
#include <string>
#include <thread>

#include "absl/strings/str_cat.h"
#include "lapse/v1/admin.grpc.pb.h"
#include "node/address.h"
#include "node/commands/command.h"
#include "node/failover/board.h"
#include "node/failover/promotion.h"
#include "node/grpc/status.h"
#include "node/grpc/times.h"
#include "node/metrics/reading.h"
#include "node/metrics/recorder.h"
#include "replication/record.h"

namespace lapse {
namespace {

constexpr int kSteppedRecordsShown = 100;
constexpr std::chrono::milliseconds kVerifyPollInterval{10};
constexpr absl::Duration kDefaultPromotionWait = absl::Seconds(10);

void ReportUpstream(Node& node, const PrimaryAddress& primary, const StoreCounters& counters,
                    v1::Upstream& report) {
  const Links::Upstream link = node.links().upstream();
  const Applier::State applier = node.applier().state();
  const v1::LinkState if_up = node.loading() ? v1::LINK_STATE_SYNCING : v1::LINK_STATE_STREAMING;
  report.set_address(link.AddressOf(primary));
  report.set_state(link.connected ? if_up : v1::LINK_STATE_DOWN);
  report.set_error(link.error);
  *report.mutable_received() =
      node.journal().lineage().PositionAt(node.log().files().end().sequence);
  if (applier.lag) *report.mutable_lag() = ToProto(*applier.lag);
  report.set_paused(applier.paused);
  *report.mutable_apply_delay() = ToProto(applier.delay);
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

void ReportStatus(Node& node, v1::StatusResponse& response) {
  // The header comes first, so that the figures are no older than its position.
  *response.mutable_header() = node.Header();
  const StoreStats stats = node.store().Stats();
  response.set_version(LAPSE_VERSION);
  response.set_loading(node.loading());
  if (response.loading()) response.set_loaded_percent(node.journal().load_progress().percent());
  response.set_writes_paused(node.writes_paused());
  response.set_resp_port(node.options().resp_port());
  response.set_run_id(node.run_id());
  response.set_keys(stats.total.keys);
  response.set_keys_with_deadline(stats.total.with_deadline);
  response.set_expired_keys(stats.counters.expired());
  response.set_used_memory_bytes(node.store().used_bytes());
  response.set_log_error(Printable(MessageOf(node.log().error())));
  if (const std::optional<PrimaryAddress> primary = node.options().primary) {
    ReportUpstream(node, *primary, stats.counters, *response.mutable_upstream());
  }
  if (node.failover().enabled()) *response.mutable_failover() = node.failover().Read();
  for (const Links::Replica& replica : node.links().replicas()) {
    ReportDownstream(replica, *response.add_replicas());
  }
}

void ListCommands(v1::DiscoverResponse& response) {
  for (const CommandFamily& family : CommandFamilies()) {
    for (const Command& command : family.commands) {
      if (command.writes() || command.Has(Command::kMayWrite)) {
        response.add_write_commands(std::string(command.name));
      } else if (command.access == Command::Access::kRead && command.keys != Command::Keys::kNone) {
        response.add_read_commands(std::string(command.name));
      }
    }
  }
}

class AdminService final : public v1::AdminService::Service {
 public:
  AdminService(Node& node, const Recorder& recorder) : node_(node), recorder_(recorder) {}

  grpc::Status Status(grpc::ServerContext* /*context*/, const v1::StatusRequest* /*request*/,
                      v1::StatusResponse* response) override {
    ReportStatus(node_, *response);
    return grpc::Status::OK;
  }

  grpc::Status Discover(grpc::ServerContext* /*context*/, const v1::DiscoverRequest* request,
                        v1::DiscoverResponse* response) override {
    const Options options = node_.options();
    response->set_run_id(node_.run_id());
    response->set_serving(node_.serving());
    if (options.primary) {
      const Links::Upstream link = node_.links().upstream();
      response->set_upstream_address(link.AddressOf(*options.primary));
      response->set_upstream_connected(link.connected);
    }
    for (const Links::Replica& replica : node_.links().replicas()) {
      response->add_replica_addresses(JoinHostPort(replica.host, replica.grpc_port));
    }
    const v1::Failover cluster = node_.failover().Read();
    for (const auto& member : cluster.members()) response->add_member_addresses(member.address());
    response->set_max_message_bytes(options.grpc_message_bytes);
    if (request->with_commands()) ListCommands(*response);
    return Done(*response);
  }

  grpc::Status Activity(grpc::ServerContext* /*context*/, const v1::ActivityRequest* request,
                        v1::ActivityResponse* response) override {
    const absl::StatusOr<absl::Duration> span =
        request->has_span() ? DurationOf(request->span(), "span") : Recorder::kSpan;
    if (!span.ok()) return ToGrpc(span.status());
    *response = ReportActivity(node_, recorder_, *span);
    return grpc::Status::OK;
  }

  grpc::Status GetOptions(grpc::ServerContext* /*context*/, const v1::GetOptionsRequest* request,
                          v1::GetOptionsResponse* response) override {
    std::array<std::string_view, 1> patterns{request->pattern()};
    if (patterns[0].empty()) patterns[0] = "*";
    for (const auto& [name, value] : MatchOptions(node_.options(), patterns)) {
      (*response->mutable_options())[name] = value;
    }
    return Done(*response);
  }

  grpc::Status SetOptions(grpc::ServerContext* /*context*/, const v1::SetOptionsRequest* request,
                          v1::SetOptionsResponse* response) override {
    OptionPairs changes;
    for (const auto& [name, value] : request->options()) changes.emplace_back(name, value);
    const absl::Status status = node_.SetOptions(changes);
    return status.ok() ? Done(*response) : ToGrpc(status);
  }

  grpc::Status PauseReplica(grpc::ServerContext* /*context*/,
                            const v1::PauseReplicaRequest* /*request*/,
                            v1::PauseReplicaResponse* response) override {
    if (!node_.is_replica()) return NotAReplica();
    node_.applier().Pause();
    spdlog::info("Paused: records are received but not applied");
    return Done(*response);
  }

  grpc::Status StepReplica(grpc::ServerContext* /*context*/, const v1::StepReplicaRequest* request,
                           v1::StepReplicaResponse* response) override {
    if (!node_.is_replica()) return NotAReplica();
    if (!node_.started()) return ToGrpc(absl::UnavailableError("the node is loading"));
    const absl::StatusOr<size_t> applied = node_.applier().Step(
        std::max(request->count(), 1U), [&](uint64_t sequence, const Change& change) {
          if (response->records_size() == kSteppedRecordsShown) return;
          response->add_records(absl::StrCat(sequence, " ", Describe(change)));
        });
    if (!applied.ok()) return ToGrpc(applied.status());
    response->set_applied(*applied);
    return Done(*response);
  }

  grpc::Status ResumeReplica(grpc::ServerContext* /*context*/,
                             const v1::ResumeReplicaRequest* /*request*/,
                             v1::ResumeReplicaResponse* response) override {
    if (!node_.is_replica()) return NotAReplica();
    node_.applier().Resume();
    spdlog::info("Resumed");
    return Done(*response);
  }

  grpc::Status PauseWrites(grpc::ServerContext* /*context*/, const v1::PauseWritesRequest* request,
                           v1::PauseWritesResponse* response) override {
    const absl::StatusOr<absl::Duration> duration = DurationOf(request->duration(), "duration");
    if (!duration.ok()) return ToGrpc(duration.status());
    if (*duration > absl::Hours(1)) return {grpc::INVALID_ARGUMENT, "a pause is an hour at most"};
    if (!node_.started()) return ToGrpc(absl::UnavailableError("the node is loading"));
    if (const absl::Status paused = node_.PauseWrites(*duration); !paused.ok())
      return ToGrpc(paused);
    spdlog::info("Writes are paused for {}", absl::FormatDuration(*duration));
    return Done(*response);
  }

  grpc::Status Verify(grpc::ServerContext* context, const v1::VerifyRequest* /*request*/,
                      v1::VerifyResponse* response) override {
    if (!node_.is_replica()) return NotAReplica();
    Verifier& verifier = node_.applier().verifier();
    if (const absl::Status begun = verifier.Begin(); !begun.ok()) return ToGrpc(begun);
    node_.applier().probe_wakeup().Notify();
    for (;; std::this_thread::sleep_for(kVerifyPollInterval)) {
      if (context->IsCancelled()) verifier.Fail(absl::CancelledError());
      if (!node_.links().upstream_connected() || node_.loading()) {
        verifier.Fail(absl::UnavailableError(
            "the replica is not following: it is syncing, or its link is down"));
      }
      if (node_.applier().state().paused) {
        verifier.Fail(absl::FailedPreconditionError("the replica is paused"));
      }
      if (const auto result = verifier.TakeResult()) {
        if (!result->ok()) return ToGrpc(result->status());
        *response = **result;
        return Done(*response);
      }
    }
  }

  grpc::Status Promote(grpc::ServerContext* context, const v1::PromoteRequest* request,
                       v1::PromoteResponse* response) override {
    const absl::StatusOr<absl::Duration> wait =
        request->has_wait() ? DurationOf(request->wait(), "wait") : kDefaultPromotionWait;
    if (!wait.ok()) return ToGrpc(wait.status());
    const absl::Status promoted =
        AwaitPromotion(node_, request->force(), *wait, [&] { return context->IsCancelled(); });
    return promoted.ok() ? Done(*response) : ToGrpc(promoted);
  }

 private:
  static grpc::Status NotAReplica() {
    return {grpc::FAILED_PRECONDITION, "this node is a primary, and the control is for replicas"};
  }

  template <typename Response>
  grpc::Status Done(Response& response) {
    *response.mutable_header() = node_.Header();
    return grpc::Status::OK;
  }

  Node& node_;
  const Recorder& recorder_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeAdminService(Node& node, const Recorder& recorder) {
  return std::make_unique<AdminService>(node, recorder);
}

v1::ActivityResponse ReportActivity(Node& node, const Recorder& recorder, absl::Duration span) {
  v1::ActivityResponse report;
  ReportStatus(node, *report.mutable_status());
  *report.mutable_header() = report.status().header();
  report.set_ready(CheckReady(node).ok());
  const Options options = node.options();
  report.set_memory_limit_bytes(options.max_memory_bytes);
  if (options.primary && !options.primary->host.empty()) {
    v1::Neighbour& upstream = *report.mutable_upstream();
    upstream.set_address(node.links().upstream().AddressOf(*options.primary));
    upstream.set_link_address(options.primary->ToString());
  }
  recorder.Report(span, report);
  return report;
}

}  // namespace lapse
