#include "node/upstream/upstream_link.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>
#include <utility>

#include "common/address.h"
#include "common/check.h"
#include "common/text.h"
#include "lapse/v1/replication.grpc.pb.h"
#include "node/core/threads.h"
#include "node/upstream/dial.h"
#include "node/upstream/peer_diagnosis.h"
#include "replication/format/manifest.h"
#include "replication/stream/receiver.h"

namespace lapse {
namespace {

constexpr absl::Duration kProbeInterval = absl::Milliseconds(50);
constexpr absl::Duration kShortestRetry = absl::Milliseconds(50);
constexpr absl::Duration kLongestRetry = absl::Milliseconds(500);
// What a primary sent and this node could not use is likely to fail again, after a full sync.
constexpr absl::Duration kRetryAfterOwnFailure = absl::Seconds(3);
constexpr absl::Duration kDiagnosisInterval = absl::Seconds(5);

// Tells the primary where clients reach this node.
void Announce(const Options& options, v1::Hello& hello) {
  // A member of a cluster goes by one address, wherever its stream comes from.
  hello.set_announced_host(options.uses_etcd() ? options.cluster_host() : options.announced_host);
  hello.set_resp_port(options.public_resp_port());
  hello.set_grpc_port(options.public_grpc_port());
  hello.set_listening_grpc_port(options.grpc_port);
}

// The HOST:PORT that `primary` announces in its first response. Empty if it announces none, or
// something that is no address.
std::string AnnouncedAddress(const v1::FollowResponse& first, const PrimaryAddress& primary) {
  const std::optional<HostPort> address = SplitHostPort(first.announced_address());
  if (!address) return "";
  const std::string& host = address->host.empty() ? primary.host : address->host;
  return IsHost(host) ? JoinHostPort(host, address->port) : "";
}

}  // namespace

// One stream, from dialling to its end.
class UpstreamLink::Attempt {
 public:
  explicit Attempt(UpstreamLink& link)
      : link_(link),
        node_(link.node_),
        receiver_(node_.journal(), node_.applier(), node_.primary_clock(), node_.id()) {
    Heard();
    const MutexLock lock(link_.mutex_);
    link_.attempt_ = this;
  }
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  ~Attempt() {
    const MutexLock lock(link_.mutex_);
    link_.attempt_ = nullptr;
  }

  // Returns why the stream ended.
  absl::Status Run(const std::stop_token& stop) {
    const std::stop_callback cancel(stop, [this] { context_.TryCancel(); });
    own_failure_ = true;
    v1::FollowRequest request;
    LAPSE_ASSIGN_OR_RETURN(
        *request.mutable_hello(),
        receiver_.MakeHello(node_.roles().may_be_wiped(), link_.primary_.elected_epoch));
    if (link_.received_damage_) request.mutable_hello()->clear_received();
    const Options options = node_.options();
    Announce(options, *request.mutable_hello());
    PreparePeerCall(context_, options, absl::InfiniteDuration());
    const std::shared_ptr<grpc::Channel> channel = Dial(link_.address_, link_.tls_);
    const auto stub = v1::ReplicationService::NewStub(channel);
    const auto stream = stub->Follow(&context_);
    const absl::Status received = stream->Write(request) ? Follow(*stream, stop) : absl::OkStatus();
    const grpc::Status ended = stream->Finish();
    own_failure_ = !received.ok();
    if (absl::IsDataLoss(received)) {
      link_.received_damage_ = true;
      return WithRemedy(received, "that node's log may be damaged, so a full sync follows");
    }
    LAPSE_RETURN_IF_ERROR(received);
    if (timed_out_) return absl::UnavailableError("silent for longer than repl-timeout");
    if (ended.error_code() == grpc::StatusCode::UNIMPLEMENTED) {
      return absl::UnavailableError(link_.address_ + " is a gRPC server, but not Lapse");
    }
    // Its own words then say more than a diagnosis could.
    answered_ = answered_ || channel->GetState(false) == GRPC_CHANNEL_READY;
    if (answered_ && !streamed_ && link_.primary_.elected_epoch > 0) {
      too_early_ = too_early_ || ended.error_code() == grpc::StatusCode::UNAVAILABLE;
    }
    if (ended.error_code() == grpc::StatusCode::UNAUTHENTICATED) {
      return absl::UnauthenticatedError(MessageOfRefusedLogin(options));
    }
    return absl::UnavailableError(ended.ok() ? "the stream ended" : ended.error_message());
  }

  void DropIfSilent(absl::Duration timeout) {
    if (node_.clock().Monotonic() - absl::Milliseconds(heard_at_ms_.load()) <= timeout) return;
    timed_out_ = true;
    context_.TryCancel();
  }

  bool own_failure() const { return own_failure_; }
  bool refused() const { return receiver_.refused(); }
  bool answered() const { return answered_; }
  bool streamed() const { return streamed_; }
  // For a moment, a switch passes through a cycle, and a winner has not yet taken over.
  bool too_early() const { return too_early_; }

 private:
  using Stream = grpc::ClientReaderWriter<v1::FollowRequest, v1::FollowResponse>;

  absl::Status Follow(Stream& stream, const std::stop_token& stop) {
    std::jthread prober;
    for (v1::FollowResponse response; stream.Read(&response);) {
      answered_ = true;
      const bool was_loading = node_.loading();
      if (!streamed_ && !response.has_start()) {
        too_early_ = std::ranges::count(response.chain(), node_.id()) > 0;
        LAPSE_RETURN_IF_ERROR(receiver_.Receive(response));
        continue;
      }
      // A probe before the Start would report on data that is about to be replaced.
      const bool hold = receiver_.MustWait(response);
      if (absl::Status status = hold ? absl::OkStatus() : Receive(response); !status.ok()) {
        return status;
      }
      if (!prober.joinable()) {
        prober = StartSteps("probe", node_.applier().lag().probe_wakeup(),
                            [&] { return Probe(stream); });
      }
      if (hold) {
        LAPSE_RETURN_IF_ERROR(ReceiveAfterWait(response, stop));
      }
      if (response.wants_receipt()) SendReceipt(stream);
      if (was_loading && !node_.loading()) {
        spdlog::info("The full sync is loaded, at sequence {}", node_.applied_sequence());
      }
    }
    return absl::OkStatus();
  }

  absl::Duration Probe(Stream& stream) {
    v1::FollowRequest request;
    *request.mutable_probe() = receiver_.MakeProbe();
    return Write(stream, request) ? kProbeInterval : absl::InfiniteDuration();
  }

  // Replies wait for it, so it is not left to the thread that probes.
  void SendReceipt(Stream& stream) {
    std::optional<v1::Receipt> receipt = receiver_.MakeReceipt();
    if (!receipt) return;
    v1::FollowRequest request;
    *request.mutable_receipt() = *std::move(receipt);
    Write(stream, request);
  }

  bool Write(Stream& stream, const v1::FollowRequest& request) {
    const MutexLock lock(write_mutex_);
    return stream.Write(request);
  }

  absl::Status ReceiveAfterWait(const v1::FollowResponse& response, const std::stop_token& stop) {
    WaitSignals::Listener listener(node_.log().signals(), [this] { link_.wakeup_.Notify(); });
    while (true) {
      listener.Arm(WaitReason::kPause);
      if (!node_.journal().durable()) listener.Arm(WaitReason::kPosition);
      if (!receiver_.MustWait(response)) break;
      if (stop.stop_requested()) return absl::CancelledError("stopping");
      if (receiver_.WaitsForResume(response)) {
        node_.links().OnUpstreamDown("a full sync waits until this replica is resumed");
      }
      Heard();
      link_.wakeup_.Wait(kProbeInterval);
    }
    return Receive(response);
  }

  absl::Status Receive(const v1::FollowResponse& response) {
    Heard();
    absl::Status status = receiver_.Receive(response);
    if (!status.ok()) {
      context_.TryCancel();
      return status;
    }
    if (!streamed_) node_.links().OnUpstreamStart(AnnouncedAddress(response, link_.primary_));
    node_.links().OnUpstreamMessage(node_.clock().Monotonic());
    if (node_.roles().may_be_wiped() && !node_.loading()) node_.roles().may_be_wiped() = false;
    if (!std::exchange(streamed_, true)) {
      link_.received_damage_ = false;
      node_.counters().Add(response.start().full_sync() ? Counter::kFullSyncsReceived
                                                        : Counter::kResumesReceived);
      spdlog::info("{} {} at sequence {}",
                   response.start().full_sync() ? "Taking a full sync from" : "Resuming from",
                   link_.address_, response.start().sequence());
    }
    return status;
  }

  void Heard() { heard_at_ms_ = absl::ToInt64Milliseconds(node_.clock().Monotonic()); }

  UpstreamLink& link_;
  Node& node_;
  Receiver receiver_;
  grpc::ClientContext context_;
  Mutex write_mutex_;
  std::atomic<int64_t> heard_at_ms_ = 0;
  std::atomic<bool> timed_out_ = false;
  bool own_failure_ = false;
  bool answered_ = false;
  bool streamed_ = false;
  bool too_early_ = false;
};

UpstreamLink::UpstreamLink(Node& node, const PrimaryAddress& primary, const TlsFiles& tls)
    : node_(node),
      primary_(primary),
      address_(JoinHostPort(primary.host, primary.grpc_port)),
      tls_(node.options().replication_uses_tls() ? &tls : nullptr) {}

void UpstreamLink::Run(const std::stop_token& stop) {
  const std::stop_callback wake_to_stop(stop, [this] { wakeup_.Notify(); });
  std::string last_error;
  absl::Duration retry = kShortestRetry;
  while (!stop.stop_requested()) {
    {
      Attempt attempt(*this);
      std::string error = Printable(MessageOf(attempt.Run(stop)));
      if (attempt.refused()) return GiveUp(error);
      if (attempt.streamed() && node_.applier().shortage().lasts()) {
        node_.links().OnUpstreamDown(error);
        GoBackToFiles();
      }
      if (attempt.answered()) {
        diagnosis_.reset();
      } else if (!attempt.own_failure()) {
        error = Diagnose(error, stop);
      }
      if (stop.stop_requested()) return;
      node_.links().OnUpstreamDown(error);
      node_.log().signals().Signal(WaitReason::kPosition);
      const bool may_pass = retry < kLongestRetry && attempt.too_early();
      if (!may_pass && (std::exchange(last_error, error) != error || attempt.streamed())) {
        spdlog::warn("No link to the primary at {}, and retrying: {}", address_, error);
      }
      retry = attempt.streamed() ? kShortestRetry : std::min(2 * retry, kLongestRetry);
      if (attempt.own_failure()) retry = kRetryAfterOwnFailure;
    }
    wakeup_.Wait(retry);
  }
}

void UpstreamLink::GiveUp(const std::string& error) {
  spdlog::error("No longer following the primary at {}: {}", address_, error);
  node_.links().OnUpstreamDown(error);
  GoBackToFiles();
  node_.log().signals().Signal(WaitReason::kPosition);
}

void UpstreamLink::GoBackToFiles() {
  if (const absl::Status dropped = node_.roles().DropUnfinishedSync(); !dropped.ok()) {
    spdlog::error("Cannot go back to the files: {}", MessageOf(dropped));
  }
}

std::string UpstreamLink::Diagnose(const std::string& error, const std::stop_token& stop) {
  if (!stop.stop_requested() && node_.clock().Monotonic() >= diagnose_at_) {
    diagnosis_ = DiagnosePeer(primary_, tls_, stop);
    diagnose_at_ = node_.clock().Monotonic() + kDiagnosisInterval;
  }
  return diagnosis_.value_or(error);
}

void UpstreamLink::DropIfSilent() {
  const absl::Duration timeout = absl::Seconds(node_.options().replication_timeout_s);
  const MutexLock lock(mutex_);
  if (attempt_ != nullptr) attempt_->DropIfSilent(timeout);
}

}  // namespace lapse
