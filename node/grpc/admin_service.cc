#include "node/grpc/admin_service.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <string>
#include <thread>

#include "absl/strings/str_cat.h"
#include "common/address.h"
#include "lapse/v1/admin.grpc.pb.h"
#include "node/core/proto_times.h"
#include "node/exec/command.h"
#include "node/failover/promotion.h"
#include "node/grpc/status.h"
#include "node/metrics/recorder.h"
#include "node/metrics/reports.h"
#include "node/sentinel/sentinel.h"
#include "node/upstream/dial.h"
#include "replication/format/record.h"

namespace lapse {
namespace {

constexpr int kSteppedRecordsShown = 100;
constexpr std::chrono::milliseconds kVerifyPollInterval{10};
constexpr absl::Duration kDefaultPromotionWait = absl::Seconds(10);

void ListCommands(const CommandTable& commands, v1::DiscoverResponse& response) {
  for (const Command& command : commands.rows()) {
    if (command.writes() || command.Has(Command::kMayWrite)) {
      response.add_write_commands(std::string(command.name));
    } else if (command.access == Command::Access::kRead && command.keys != Command::Keys::kNone) {
      response.add_read_commands(std::string(command.name));
    }
  }
}

class AdminService final : public v1::AdminService::Service {
 public:
  AdminService(Node& node, const Recorder& recorder, const TlsFiles& tls)
      : node_(node), recorder_(recorder), tls_(tls) {}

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
    if (const std::optional<PrimaryAddress> primary = node_.roles().ShownPrimary()) {
      const Links::Upstream link = node_.links().upstream();
      response->set_upstream_address(link.AddressOf(*primary));
      response->set_upstream_connected(link.connected);
    }
    for (const Links::Replica& replica : node_.links().replicas()) {
      response->add_replica_addresses(JoinHostPort(replica.host, replica.grpc_port));
    }
    const v1::Failover cluster = node_.failover().Read();
    for (const auto& member : cluster.members()) response->add_member_addresses(member.address());
    response->set_max_message_bytes(options.grpc_message_bytes());
    if (request->with_commands()) ListCommands(node_.commands(), *response);
    return Done(*response);
  }

  grpc::Status ShareView(grpc::ServerContext* /*context*/, const v1::ShareViewRequest* request,
                         v1::ShareViewResponse* response) override {
    if (!node_.failover().enabled()) {
      return {grpc::FAILED_PRECONDITION, "this node has no etcd-endpoints"};
    }
    node_.sentinel().OnOffer(request->view());
    *response = node_.ShareOwnView();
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
    const absl::Status status = node_.config().Set(changes);
    return status.ok() ? Done(*response) : ToGrpc(status);
  }

  grpc::Status PauseReplica(grpc::ServerContext* /*context*/,
                            const v1::PauseReplicaRequest* /*request*/,
                            v1::PauseReplicaResponse* response) override {
    if (!node_.is_replica()) return NotAReplica();
    node_.applier().faults().Pause();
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
    node_.applier().faults().Resume();
    spdlog::info("Resumed");
    return Done(*response);
  }

  grpc::Status PauseWrites(grpc::ServerContext* /*context*/, const v1::PauseWritesRequest* request,
                           v1::PauseWritesResponse* response) override {
    const absl::StatusOr<absl::Duration> duration = DurationOf(request->duration(), "duration");
    if (!duration.ok()) return ToGrpc(duration.status());
    if (*duration > absl::Hours(1)) return {grpc::INVALID_ARGUMENT, "a pause is an hour at most"};
    if (!node_.started()) return ToGrpc(absl::UnavailableError("the node is loading"));
    if (const absl::Status paused = node_.admission().PauseWrites(*duration); !paused.ok()) {
      return ToGrpc(paused);
    }
    spdlog::info("Writes are paused for {}", absl::FormatDuration(*duration));
    return Done(*response);
  }

  grpc::Status Verify(grpc::ServerContext* context, const v1::VerifyRequest* /*request*/,
                      v1::VerifyResponse* response) override {
    if (!node_.is_replica()) return NotAReplica();
    Verifier& verifier = node_.applier().verifier();
    if (const absl::Status begun = verifier.Begin(); !begun.ok()) return ToGrpc(begun);
    node_.applier().lag().probe_wakeup().Notify();
    for (;; std::this_thread::sleep_for(kVerifyPollInterval)) {
      if (context->IsCancelled()) verifier.Fail(absl::CancelledError());
      if (!node_.links().upstream_connected() || node_.loading()) {
        verifier.Fail(absl::UnavailableError(
            "the replica is not following: it is syncing, or its link is down"));
      }
      if (node_.applier().faults().paused()) {
        verifier.Fail(absl::FailedPreconditionError("the replica is paused"));
      }
      if (const auto result = verifier.TakeResult()) {
        if (!result->ok()) return ToGrpc(result->status());
        *response = **result;
        return Done(*response);
      }
    }
  }

  grpc::Status Reach(grpc::ServerContext* /*context*/, const v1::ReachRequest* request,
                     v1::ReachResponse* response) override {
    const absl::StatusOr<std::string> run_id = ReachNode(request->address(), node_.options(), tls_);
    if (!run_id.ok()) return ToGrpc(run_id.status());
    response->set_run_id(*run_id);
    return Done(*response);
  }

  grpc::Status Promote(grpc::ServerContext* context, const v1::PromoteRequest* request,
                       v1::PromoteResponse* response) override {
    const absl::StatusOr<absl::Duration> wait =
        request->has_wait() ? DurationOf(request->wait(), "wait") : kDefaultPromotionWait;
    if (!wait.ok()) return ToGrpc(wait.status());
    const absl::Status promoted = AwaitPromotion(node_, node_.failover(), request->force(), *wait,
                                                 [&] { return context->IsCancelled(); });
    return promoted.ok() ? Done(*response) : ToGrpc(promoted);
  }

  grpc::Status RemoveMember(grpc::ServerContext* context, const v1::RemoveMemberRequest* request,
                            v1::RemoveMemberResponse* response) override {
    const absl::Status removed =
        node_.failover().removals().Await(node_.failover(), node_.clock(), request->address(),
                                          [&] { return context->IsCancelled(); });
    return removed.ok() ? Done(*response) : ToGrpc(removed);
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
  const TlsFiles& tls_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeAdminService(Node& node, const Recorder& recorder,
                                                const TlsFiles& tls) {
  return std::make_unique<AdminService>(node, recorder, tls);
}

}  // namespace lapse
