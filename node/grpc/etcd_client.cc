#include "node/grpc/etcd_client.h"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "common/wakeup.h"
#include "etcd/etcd.grpc.pb.h"
#include "node/address.h"
#include "node/grpc/dial.h"
#include "node/grpc/peer_diagnosis.h"

namespace lapse {
namespace {

namespace api = etcdserverpb;

// A silent endpoint must leave time to renew the lease at another.
constexpr int kTimeoutsPerTtl = 3;
constexpr absl::Duration kLongestTimeout = absl::Seconds(3);
constexpr absl::Duration kWatchRetryInterval = absl::Seconds(1);
constexpr absl::Duration kEtcdDiagnosisInterval = absl::Seconds(5);
// Each login costs etcd a slow hash of the password.
constexpr absl::Duration kPauseAfterDenial = absl::Seconds(1);

constexpr TlsAdvice kTlsAdvice{.if_unexpected = "give it as https:// in etcd-endpoints",
                               .if_missing = "give it as http:// in etcd-endpoints",
                               .host_option = "etcd-endpoints",
                               .authorities_option = "etcd-ca-cert-file",
                               .identity_options = "etcd-cert-file and etcd-key-file",
                               .peer_authorities = "its --trusted-ca-file"};

bool Says(const grpc::Status& status, const char* words) {
  return absl::StrContains(status.error_message(), words);
}

// The token has expired, etcd's users have changed, or it has only now begun to ask for one.
bool NeedsLogin(const grpc::Status& status) {
  return Says(status, "invalid auth token") || Says(status, "revision in header is old") ||
         Says(status, "revision of auth store is old") || Says(status, "user name is empty");
}

bool IsDenial(const grpc::Status& status) {
  return Says(status, "etcdserver: authentication failed") ||
         Says(status, "etcdserver: permission denied");
}

// A channel to one endpoint, logged in. It is dropped after any failure.
struct Connection {
  void Prepare(grpc::ClientContext& context) const {
    // A member that is cut off from the others then says so at once.
    context.AddMetadata("hasleader", "true");
    if (!token.empty()) context.AddMetadata("token", token);
  }

  std::shared_ptr<grpc::Channel> channel;
  std::string token;
  std::stop_source dropped;
};

class Client final : public EtcdClient {
 public:
  Client(const Options& options, TlsFiles tls, const Clock& clock)
      : clock_(clock),
        tls_(std::move(tls)),
        prefix_(absl::StrCat("/lapse/", options.cluster_name, "/")),
        user_(options.etcd_user),
        password_(options.etcd_password.value()),
        timeout_(std::min(absl::Seconds(options.lease_s) / kTimeoutsPerTtl, kLongestTimeout)) {
    for (const EtcdEndpoint& endpoint : options.etcd_endpoints) targets_.push_back({endpoint});
    keys_.set_key(prefix_);
    keys_.set_range_end(prefix_);
    ++keys_.mutable_range_end()->back();
  }

  absl::StatusOr<int64_t> GrantLease(absl::Duration ttl) override {
    api::LeaseGrantRequest request;
    request.set_ttl_s(absl::ToInt64Seconds(ttl));
    api::LeaseResponse response;
    LAPSE_RETURN_IF_ERROR(Call([&](const auto& channel, grpc::ClientContext* context) {
      return api::Lease::Stub(channel).LeaseGrant(context, request, &response);
    }));
    return response.id();
  }

  absl::StatusOr<Renewal> RenewLease(int64_t lease) override {
    api::LeaseRequest request;
    request.set_id(lease);
    api::LeaseResponse response;
    LAPSE_RETURN_IF_ERROR(Call([&](const auto& channel, grpc::ClientContext* context) {
      api::Lease::Stub stub(channel);
      const auto stream = stub.LeaseKeepAlive(context);
      stream->WriteLast(request, {});
      const bool answered = stream->Read(&response);
      const grpc::Status ended = stream->Finish();
      if (answered) return grpc::Status::OK;
      return ended.ok() ? grpc::Status(grpc::UNAVAILABLE, "it ignored a renewal") : ended;
    }));
    // Every round of calls begins with this one.
    LAPSE_RETURN_IF_ERROR(CheckCluster(response.header().cluster_id()));
    return Renewal{absl::Seconds(response.ttl_s()), response.header().raft_term()};
  }

  absl::Status RevokeLease(int64_t lease) override {
    api::LeaseRequest request;
    request.set_id(lease);
    api::Unread response;
    return Call([&](const auto& channel, grpc::ClientContext* context) {
      return api::Lease::Stub(channel).LeaseRevoke(context, request, &response);
    });
  }

  absl::StatusOr<Contents> Read() override {
    api::RangeResponse response;
    LAPSE_RETURN_IF_ERROR(Call([&](const auto& channel, grpc::ClientContext* context) {
      return api::KV::Stub(channel).Range(context, keys_, &response);
    }));
    Contents contents{{}, response.header().revision(), response.header().raft_term()};
    for (const api::KeyValue& entry : response.entries()) {
      if (!entry.key().starts_with(prefix_)) continue;
      contents.entries.push_back(
          {entry.key().substr(prefix_.size()), entry.value(), entry.lease()});
    }
    return contents;
  }

  absl::Status Commit(const Change& change) override {
    api::TxnRequest request;
    if (change.unchanged_since) {
      api::Compare& compare = *request.add_compare();
      compare.set_key(keys_.key());
      compare.set_range_end(keys_.range_end());
      compare.set_target(api::Compare::MOD);
      compare.set_result(api::Compare::LESS);
      compare.set_mod_revision(*change.unchanged_since + 1);
    }
    for (const Entry& entry : change.puts) {
      api::Put& put = *request.add_success()->mutable_put();
      put.set_key(prefix_ + entry.key);
      put.set_value(entry.value);
      put.set_lease(entry.lease);
    }
    for (const std::string& key : change.removals) {
      request.add_success()->mutable_remove()->set_key(prefix_ + key);
    }
    api::TxnResponse response;
    return Call([&](const auto& channel, grpc::ClientContext* context) {
      return api::KV::Stub(channel).Txn(context, request, &response);
    });
  }

  void Watch(const std::function<void()>& on_change, const std::stop_token& stop) override {
    const std::stop_callback wake_to_stop(stop, [this] { connected_.Notify(); });
    api::WatchRequest request;
    *request.mutable_create() = keys_;
    for (; !stop.stop_requested(); connected_.Wait(kWatchRetryInterval)) {
      const std::shared_ptr<Connection> current = connection();
      if (current == nullptr) continue;
      grpc::ClientContext context;
      current->Prepare(context);
      const auto cancel = [&context] { context.TryCancel(); };
      const std::stop_callback on_stop(stop, cancel);
      const std::stop_callback on_drop(current->dropped.get_token(), cancel);
      api::Watch::Stub stub(current->channel);
      const auto stream = stub.Watch(&context);
      stream->Write(request);
      for (api::WatchResponse response; stream->Read(&response) && !response.canceled();) {
        on_change();
      }
      cancel();
      stream->Finish();
    }
  }

 private:
  struct Target {
    EtcdEndpoint endpoint;
    std::string error;  // The last, unless some endpoint has worked since.
    uint64_t cluster_id = 0;
    std::optional<std::string> diagnosis;
    absl::Duration diagnose_at = -absl::InfiniteDuration();
  };
  using Rpc =
      std::function<grpc::Status(const std::shared_ptr<grpc::Channel>&, grpc::ClientContext*)>;

  std::shared_ptr<Connection> connection() {
    const std::lock_guard lock(mutex_);
    return connection_;
  }

  void SetConnection(std::shared_ptr<Connection> next) {
    const std::lock_guard lock(mutex_);
    if (connection_ != nullptr) connection_->dropped.request_stop();
    connection_ = std::move(next);
    connected_.Notify();
  }

  const TlsFiles* TlsOf(const Target& target) const {
    return target.endpoint.tls ? &tls_ : nullptr;
  }

  grpc::Status Attempt(const Connection& connection, const Rpc& rpc) const {
    grpc::ClientContext context;
    connection.Prepare(context);
    context.set_deadline(std::chrono::system_clock::now() + absl::ToChronoMicroseconds(timeout_));
    return rpc(connection.channel, &context);
  }

  grpc::Status LogIn(Connection& connection) const {
    if (user_.empty()) return grpc::Status::OK;
    api::AuthenticateRequest request;
    request.set_name(user_);
    request.set_password(password_);
    api::AuthenticateResponse response;
    const grpc::Status status = Attempt(connection, [&](const auto& channel, auto* context) {
      return api::Auth::Stub(channel).Authenticate(context, request, &response);
    });
    connection.token = response.token();
    // Nodes can be given their user before etcd begins to ask for it.
    return Says(status, "is not enabled") ? grpc::Status::OK : status;
  }

  grpc::Status ConnectAndAttempt(const Target& target, const Rpc& rpc) {
    if (const std::shared_ptr<Connection> open = connection()) {
      grpc::Status status = Attempt(*open, rpc);
      if (user_.empty() || !NeedsLogin(status)) return status;
    }
    const auto fresh = std::make_shared<Connection>();
    fresh->channel = Dial(JoinHostPort(target.endpoint.host, target.endpoint.port), TlsOf(target));
    if (grpc::Status status = LogIn(*fresh); !status.ok()) return status;
    SetConnection(fresh);
    return Attempt(*fresh, rpc);
  }

  absl::Status Call(const Rpc& rpc) {
    if (clock_.Monotonic() < paused_until_) return Errors();
    Target& target = targets_[current_];
    const grpc::Status status = ConnectAndAttempt(target, rpc);
    // A lease that has lapsed is no fault of etcd's, and the next roster shows it.
    if (status.ok() || Says(status, "etcdserver: requested lease not found")) {
      for (Target& each : targets_) each.error.clear();
      return absl::OkStatus();
    }
    if (IsDenial(status)) paused_until_ = clock_.Monotonic() + kPauseAfterDenial;
    return GiveUpOnTarget(Explain(status, target));
  }

  // Two etcds would elect two primaries. One that was set up anew in its old place is the same.
  absl::Status CheckCluster(uint64_t id) {
    Target& target = targets_[current_];
    if (id != cluster_id_ && target.cluster_id != cluster_id_) {
      return GiveUpOnTarget("is in another etcd cluster than the endpoint that answered first");
    }
    target.cluster_id = cluster_id_ = id;
    return absl::OkStatus();
  }

  absl::Status GiveUpOnTarget(std::string error) {
    targets_[current_].error = std::move(error);
    SetConnection(nullptr);
    current_ = (current_ + 1) % targets_.size();
    return Errors();
  }

  absl::Status Errors() const {
    // With all of them in it, the message stays the same from one try to the next.
    std::string errors;
    for (const Target& each : targets_) {
      if (each.error.empty()) continue;
      absl::StrAppend(&errors, errors.empty() ? "" : "; ", "etcd at ", each.endpoint.url(), " ",
                      each.error);
    }
    return absl::UnavailableError(errors);
  }

  // What comes after the endpoint in a sentence.
  std::string Explain(const grpc::Status& status, Target& target) const {
    const std::string& message = status.error_message();
    const auto says = [&](const char* words) { return Says(status, words); };
    if (says("user name is empty")) return "wants a user: set etcd-user and etcd-password";
    if (says("authentication failed")) return "refuses etcd-user or etcd-password";
    if (IsDenial(status)) {
      return "denies this user: it needs a role with readwrite on the prefix " + prefix_;
    }
    if (says("etcdserver:")) return "answers: " + message;
    if (status.error_code() == grpc::DEADLINE_EXCEEDED) {
      return "does not answer within " + absl::FormatDuration(timeout_);
    }
    if (status.error_code() != grpc::UNAVAILABLE || says("http1.x")) {
      return "is not the client port of an etcd with the v3 API: " + message;
    }
    if (says("Connection refused")) return "refuses the connection";
    if (clock_.Monotonic() >= target.diagnose_at) {
      target.diagnosis =
          DiagnoseTls(target.endpoint.host, target.endpoint.port, TlsOf(target), kTlsAdvice, {});
      target.diagnose_at = clock_.Monotonic() + kEtcdDiagnosisInterval;
    }
    if (target.diagnosis) return *target.diagnosis;
    // An etcd without TLS answers the handshake with nothing that a diagnosis could read.
    if (target.endpoint.tls && says("failed to connect") &&
        (says("Socket closed") || says("reset by peer"))) {
      return absl::StrCat("hangs up on TLS: if it has none, ", kTlsAdvice.if_missing);
    }
    if (says("Failed parsing HTTP/2")) return "is not the client port of an etcd: it has no gRPC";
    return "cannot be reached, or is no etcd client port: " + message;
  }

  const Clock& clock_;
  const TlsFiles tls_;
  const std::string prefix_;
  const std::string user_;
  const std::string password_;
  const absl::Duration timeout_;
  api::RangeRequest keys_;
  std::vector<Target> targets_;
  size_t current_ = 0;
  uint64_t cluster_id_ = 0;
  absl::Duration paused_until_ = -absl::InfiniteDuration();

  Wakeup connected_;
  std::mutex mutex_;
  std::shared_ptr<Connection> connection_;
};

}  // namespace

std::unique_ptr<EtcdClient> EtcdClient::Create(const Options& options, TlsFiles tls,
                                               const Clock& clock) {
  return std::make_unique<Client>(options, std::move(tls), clock);
}

}  // namespace lapse
