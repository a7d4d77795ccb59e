#include "tests/replication/simulation/failover/peer_stream.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "common/check.h"
#include "replication/format/history.h"

namespace lapse::simulation {
namespace {

// As in UpstreamLink.
constexpr absl::Duration kProbeInterval = absl::Milliseconds(50);
constexpr absl::Duration kShortestRetry = absl::Milliseconds(50);
constexpr absl::Duration kLongestRetry = absl::Milliseconds(500);
constexpr absl::Duration kRetryAfterOwnFailure = absl::Seconds(3);

}  // namespace

PeerStream::PeerStream(Run& run, Checker& checker, Network& network, Host& upstream, Host& replica)
    : run_(run),
      checker_(checker),
      upstream_(upstream),
      replica_(replica),
      requests_(run, network[{replica.name, upstream.name}]),
      responses_(run, network[{upstream.name, replica.name}]) {
  Node& node = replica.node();
  replica.linked = true;
  elected_epoch_ = node.options().primary->elected_epoch;
  receiver_.emplace(node.journal(), node.applier(), node.primary_clock(), node.id());
  absl::StatusOr<v1::Hello> hello =
      receiver_->MakeHello(node.roles().may_be_wiped(), elected_epoch_);
  if (!hello.ok()) {
    run_.Trace(replica.name, hello.status());
    CloseReplica(kRetryAfterOwnFailure);
    return;
  }
  v1::FollowRequest request;
  *request.mutable_hello() = *std::move(hello);
  requests_.Put(std::move(request));
}

PeerStream::~PeerStream() {
  CloseUpstream();
  CloseReplica({});
}

void PeerStream::StepUpstream() {
  if (upstream_closed_) return;
  if (!sender_ && (!upstream_.loaded() || upstream_.stopping)) {
    if (requests_.Peek() != nullptr || requests_.ended()) CloseUpstream();
    return;
  }
  while (!upstream_closed_ && requests_.Peek() != nullptr) {
    const v1::FollowRequest request = requests_.Take();
    if (request.has_hello()) Accept(request.hello());
    if (request.has_probe()) sender_->OnProbe(request.probe());
    if (request.has_receipt()) sender_->OnReceipt(request.receipt());
  }
  if (requests_.ended()) CloseUpstream();
  if (!sender_) return;
  v1::FollowResponse response;
  const absl::StatusOr<bool> filled = sender_->Next(response);
  if (!filled.ok()) return Refuse(filled.status());
  if (*filled) return responses_.Put(std::move(response));
  if (upstream_.stopping && !sender_->AwaitsReceipt()) CloseUpstream();
}

void PeerStream::Accept(const v1::Hello& hello) {
  Node& node = upstream_.node();
  sender_.emplace(node.journal(), node.applier(), node.deadline_clock(), node.id());
  absl::StatusOr<v1::FollowResponse> first = sender_->Begin(hello);
  if (!first.ok()) {
    responses_.Put(sender_->ChainResponse());
    return Refuse(first.status());
  }
  const v1::Start& start = first->start();
  const uint64_t received = hello.received().sequence();
  const bool could_resume = received > 0 && LiesOn(start.history(), hello.received()) &&
                            received >= node.log().files().start().sequence &&
                            received <= node.log().files().end().sequence;
  run_.Require(!start.full_sync() || !could_resume, replica_.name,
               "is sent a full sync though it could resume");
  node.links().AddReplica(
      {.host = replica_.name, .grpc_port = replica_.grpc_port, .node_id = hello.node_id()},
      *sender_);
  responses_.Put(*std::move(first));
}

void PeerStream::Refuse(const absl::Status& status) {
  end_status_ = status;
  CloseUpstream();
}

void PeerStream::StepReplica() {
  while (receiver_ && responses_.Peek() != nullptr) {
    if (const absl::Status status = Receive(responses_.Take()); !status.ok()) {
      run_.Trace(replica_.name, status);
      // The next full sync would hide it.
      run_.Require(!absl::IsDataLoss(status), replica_.name,
                   "is sent nonsense: ", status.ToString());
      return CloseReplica(kRetryAfterOwnFailure);
    }
    // Probes go out between two messages, and a node may die there.
    if (run_.OneIn(4) || replica_.node().journal().in_full_sync()) break;
  }
  if (!receiver_) return;
  if (responses_.ended()) {
    run_.Trace(replica_.name, "loses its link: ", end_status_);
    if (absl::StrContains(end_status_.message(), "wiped")) {
      run_.Count(replica_.name, "wipe refused");
      replica_.refuses_wipe = true;
    }
    return CloseReplica(receiver_->started() ? kShortestRetry
                                             : std::min(2 * replica_.retry, kLongestRetry));
  }
  if (!receiver_->started() || replica_.clock.Monotonic() < probe_due_at_) return;
  probe_due_at_ = replica_.clock.Monotonic() + kProbeInterval;
  v1::FollowRequest request;
  *request.mutable_probe() = receiver_->MakeProbe();
  requests_.Put(std::move(request));
}

absl::Status PeerStream::Receive(const v1::FollowResponse& response) {
  Node& node = replica_.node();
  if (response.start().full_sync()) checker_.OnReplicaKeys(replica_.name, replica_.ListKeys());
  LAPSE_RETURN_IF_ERROR(receiver_->Receive(response));
  if (!receiver_->started()) return absl::OkStatus();
  node.links().OnUpstreamMessage(replica_.clock.Monotonic());
  if (!node.loading()) node.roles().may_be_wiped() = false;
  if (const auto receipt = receiver_->MakeReceipt(); receipt && response.wants_receipt()) {
    v1::FollowRequest request;
    *request.mutable_receipt() = *receipt;
    requests_.Put(std::move(request));
  }
  if (!response.has_start()) return absl::OkStatus();

  const v1::Start& start = response.start();
  run_.Count(replica_.name, start.full_sync() ? "full sync" : "resume");
  run_.Require(PositionIn(start.history(), UINT64_MAX).epoch_number() >= elected_epoch_,
               replica_.name, "takes a stream from an older epoch");
  if (start.full_sync()) {
    replica_.began_sync = true;
    checker_.OnSyncing(replica_.name);
    const SetAsideFiles::Summary status = node.journal().set_aside().Summarize();
    checker_.OnFullSync(replica_.name, replica_.durable, elected_epoch_, replica_.DumpSetAside(),
                        status.records > 0 && !status.paths.empty());
  }
  return absl::OkStatus();
}

void PeerStream::CloseAt(const Host& host, absl::Duration noticed_at) {
  // A Hello that is still on its way finds the next run of the node.
  if (&host == &upstream_ && sender_) CloseUpstream(noticed_at);
  if (&host == &replica_) CloseReplica({}, noticed_at);
}

void PeerStream::DropMessagesOf(const Host& host) {
  if (&host == &upstream_) responses_.DropMessages();
  if (&host == &replica_) requests_.DropMessages();
}

void PeerStream::Reset() {
  CloseUpstream();
  CloseReplica(kShortestRetry);
}

void PeerStream::CloseUpstream(absl::Duration noticed_at) {
  if (std::exchange(upstream_closed_, true)) return;
  if (sender_) upstream_.node().links().RemoveReplica(*sender_);
  sender_.reset();
  responses_.Close(noticed_at);
}

void PeerStream::CloseReplica(absl::Duration retry, absl::Duration noticed_at) {
  if (!receiver_) return;
  receiver_.reset();
  replica_.node().links().OnUpstreamDown("the stream ended");
  replica_.linked = false;
  replica_.retry = std::max(retry, kShortestRetry);
  replica_.dials_at = run_.now() + retry;
  requests_.Close(noticed_at);
}

}  // namespace lapse::simulation
