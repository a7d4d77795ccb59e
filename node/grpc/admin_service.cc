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
#include "node/commands/command.h"
#include "node/grpc/status.h"
#include "node/grpc/times.h"
#include "replication/record.h"

namespace lapse {
namespace {

constexpr int kSteppedRecordsShown = 100;
constexpr std::chrono::milliseconds kVerifyPollInterval{10};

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
  explicit AdminService(Node& node) : node_(node) {}

  grpc::Status Status(grpc::ServerContext* /*context*/, const v1::StatusRequest* /*request*/,
                      v1::StatusResponse* response) override {
    // The header comes first, so that the figures are no older than its position.
    grpc::Status status = Done(*response);
    const StoreStats stats = node_.store().Stats();
    response->set_version(LAPSE_VERSION);
    response->set_loading(node_.loading());
    if (response->loading())
      response->set_loaded_percent(node_.journal().load_progress().percent());
    response->set_writes_paused(node_.writes_paused());
    response->set_resp_port(node_.options().resp_port());
    response->set_run_id(node_.run_id());
    response->set_keys(stats.total.keys);
    response->set_keys_with_deadline(stats.total.with_deadline);
    response->set_expired_keys(stats.counters.expired());
    response->set_used_memory_bytes(node_.store().used_bytes());
    response->set_log_error(Printable(MessageOf(node_.log().error())));
    if (const std::optional<PrimaryAddress> primary = node_.options().primary) {
      ReportUpstream(node_, *primary, stats.counters, *response->mutable_upstream());
    }
    for (const Links::Replica& replica : node_.links().replicas()) {
      ReportDownstream(replica, *response->add_replicas());
    }
    return status;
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
    response->set_max_message_bytes(options.grpc_message_bytes);
    if (request->with_commands()) ListCommands(*response);
    return Done(*response);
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
};

}  // namespace

std::unique_ptr<grpc::Service> MakeAdminService(Node& node) {
  return std::make_unique<AdminService>(node);
}

}  // namespace lapse
