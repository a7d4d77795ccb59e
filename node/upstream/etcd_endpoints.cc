#include "node/upstream/etcd_endpoints.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/address.h"
#include "common/check.h"
#include "etcd/etcd.grpc.pb.h"
#include "node/upstream/dial.h"

namespace lapse {
namespace {

// A silent endpoint must leave time to renew the lease at another.
constexpr int kTimeoutsPerTtl = 3;
constexpr absl::Duration kLongestTimeout = absl::Seconds(3);
// Each login costs etcd a slow hash of the password.
constexpr absl::Duration kPauseAfterDenial = absl::Seconds(1);

std::string LacksClusterId() {
  return absl::StrCat(
      "lacks the id in this node's file ", ClusterId::kFileName,
      ", so it is another etcd or was wiped, and is not used unless every endpoint answers so");
}

}  // namespace

std::unique_ptr<grpc::ClientContext> EtcdEndpoints::Connection::NewContext(
    absl::Duration timeout) const {
  auto context = std::make_unique<grpc::ClientContext>();
  // A member that is cut off from the others then says so at once.
  context->AddMetadata("hasleader", "true");
  if (!token.empty()) context->AddMetadata("token", token);
  if (timeout != absl::InfiniteDuration()) {
    context->set_deadline(std::chrono::system_clock::now() + absl::ToChronoMicroseconds(timeout));
  }
  return context;
}

EtcdEndpoints::EtcdEndpoints(const Options& options, TlsFiles tls, ClusterId id, const Clock& clock)
    : clock_(clock),
      tls_(std::move(tls)),
      prefix_(absl::StrCat("/lapse/", options.cluster_name, "/")),
      user_(options.etcd_user),
      password_(options.etcd_password.value()),
      timeout_(std::min(absl::Seconds(options.lease_s) / kTimeoutsPerTtl, kLongestTimeout)),
      id_(std::move(id)) {
  for (const EtcdEndpoint& endpoint : options.etcd_endpoints) {
    targets_.push_back({endpoint, {endpoint, TlsOf(endpoint), clock_}});
  }
}

absl::Status EtcdEndpoints::Call(const Rpc& rpc) {
  if (clock_.Monotonic() < paused_until_) return Errors();
  std::optional<grpc::Status> status;
  if (const std::shared_ptr<Connection> open = connection()) status = Attempt(*open, rpc);
  if (!status || (!user_.empty() && EtcdWantsLogin(*status))) {
    LAPSE_RETURN_IF_ERROR(Connect());
    status = Attempt(*connection(), rpc);
  }
  LAPSE_RETURN_IF_ERROR(Check(*status));
  for (Target& target : targets_) target.error.clear();
  return absl::OkStatus();
}

absl::Status EtcdEndpoints::ConfirmId(const std::string& id) {
  if (id != id_.value()) return GiveUpOnTarget(LacksClusterId());
  id_.Keep(id);
  return absl::OkStatus();
}

absl::Status EtcdEndpoints::Connect() {
  for (;;) {
    const EtcdEndpoint& endpoint = targets_[current_].endpoint;
    const auto fresh = std::make_shared<Connection>();
    fresh->channel = Dial(JoinHostPort(endpoint.host, endpoint.port), TlsOf(endpoint));
    LAPSE_RETURN_IF_ERROR(LogIn(*fresh));
    LAPSE_ASSIGN_OR_RETURN(const bool admitted, Admit(*fresh));
    if (!admitted) continue;
    for (Target& target : targets_) target.lacks_cluster = false;
    SetConnection(fresh);
    return absl::OkStatus();
  }
}

absl::StatusOr<bool> EtcdEndpoints::Admit(const Connection& connection) {
  LAPSE_ASSIGN_OR_RETURN(const Holding holding, ReadHolding(connection));
  if (holding.id == id_.value()) return true;
  const bool lacked_before = std::exchange(targets_[current_].lacks_cluster, true);
  if (id_.value().empty()) {
    // A new cluster begins only once every other endpoint has been asked for an existing one.
    if (!holding.any_key && !lacked_before) {
      current_ = (current_ + 1) % targets_.size();
      return false;
    }
    LAPSE_RETURN_IF_ERROR(Join(connection, holding));
    return true;
  }
  // An endpoint that is silent may be the right etcd, where the cluster goes on.
  if (!std::ranges::all_of(targets_, &Target::lacks_cluster)) {
    return GiveUpOnTarget(LacksClusterId());
  }
  spdlog::warn("No endpoint of etcd has this cluster's id, {}, so the node joins anew",
               id_.value());
  id_.Forget();
  for (Target& target : targets_) target.lacks_cluster = false;
  current_ = 0;
  return false;
}

absl::Status EtcdEndpoints::Join(const Connection& connection, Holding holding) {
  if (!holding.id) {
    etcdserverpb::TxnRequest request;
    etcdserverpb::Compare& absent = *request.add_compare();
    absent.set_key(prefix_ + kIdKey);
    absent.set_target(etcdserverpb::Compare::VERSION);
    absent.set_version(0);
    etcdserverpb::Put& put = *request.add_success()->mutable_put();
    put.set_key(absent.key());
    put.set_value(ClusterId::Draw());
    etcdserverpb::TxnResponse response;
    LAPSE_RETURN_IF_ERROR(Check(Attempt(connection, [&](const auto& channel, auto& context) {
      return etcdserverpb::KV::Stub(channel).Txn(context.get(), request, &response);
    })));
    // Another node may have been first.
    LAPSE_ASSIGN_OR_RETURN(holding, ReadHolding(connection));
  }
  if (!holding.id) return GiveUpOnTarget("has lost the cluster's new id");
  id_.Keep(*holding.id);
  return absl::OkStatus();
}

absl::StatusOr<EtcdEndpoints::Holding> EtcdEndpoints::ReadHolding(const Connection& connection) {
  etcdserverpb::RangeRequest request;
  request.set_key(prefix_);
  request.set_range_end(prefix_end());
  etcdserverpb::RangeResponse response;
  LAPSE_RETURN_IF_ERROR(Check(Attempt(connection, [&](const auto& channel, auto& context) {
    return etcdserverpb::KV::Stub(channel).Range(context.get(), request, &response);
  })));
  const std::string key = prefix_ + kIdKey;
  const auto found = std::ranges::find(response.entries(), key, &etcdserverpb::KeyValue::key);
  if (found == response.entries().end()) return Holding{.any_key = !response.entries().empty()};
  if (ClusterId::IsWellFormed(found->value())) return Holding{true, found->value()};
  return GiveUpOnTarget(
      absl::StrCat("has a key ", key,
                   " that was not written by Lapse: remove it, or choose another cluster-name"));
}

absl::Status EtcdEndpoints::LogIn(Connection& connection) {
  if (user_.empty()) return absl::OkStatus();
  etcdserverpb::AuthenticateRequest request;
  request.set_name(user_);
  request.set_password(password_);
  etcdserverpb::AuthenticateResponse response;
  const grpc::Status status = Attempt(connection, [&](const auto& channel, auto& context) {
    return etcdserverpb::Auth::Stub(channel).Authenticate(context.get(), request, &response);
  });
  connection.token = response.token();
  // Nodes can be given their user before etcd begins to ask for it.
  return EtcdSays(status, "is not enabled") ? absl::OkStatus() : Check(status);
}

grpc::Status EtcdEndpoints::Attempt(const Connection& connection, const Rpc& rpc) const {
  std::unique_ptr<grpc::ClientContext> context = connection.NewContext(timeout_);
  return rpc(connection.channel, context);
}

absl::Status EtcdEndpoints::Check(const grpc::Status& status) {
  // A lease that has lapsed is no fault of etcd's, and the next roster shows it.
  if (status.ok() || EtcdSays(status, "etcdserver: requested lease not found")) {
    return absl::OkStatus();
  }
  if (EtcdDenies(status)) paused_until_ = clock_.Monotonic() + kPauseAfterDenial;
  Target& target = targets_[current_];
  target.lacks_cluster = false;
  return GiveUpOnTarget(target.diagnosis.Explain(status, prefix_, timeout_));
}

absl::Status EtcdEndpoints::GiveUpOnTarget(std::string error) {
  targets_[current_].error = std::move(error);
  SetConnection(nullptr);
  current_ = (current_ + 1) % targets_.size();
  return Errors();
}

absl::Status EtcdEndpoints::Errors() const {
  // With all of them in it, the message stays the same from one try to the next.
  std::string errors;
  for (const Target& each : targets_) {
    if (each.error.empty()) continue;
    absl::StrAppend(&errors, errors.empty() ? "" : "; ", "etcd at ", each.endpoint.url(), " ",
                    each.error);
  }
  return absl::UnavailableError(errors);
}

std::shared_ptr<EtcdEndpoints::Connection> EtcdEndpoints::connection() {
  const MutexLock lock(mutex_);
  return connection_;
}

void EtcdEndpoints::SetConnection(std::shared_ptr<Connection> next) {
  const MutexLock lock(mutex_);
  if (connection_ != nullptr) connection_->dropped.request_stop();
  connection_ = std::move(next);
  connected_.Notify();
}

const TlsFiles* EtcdEndpoints::TlsOf(const EtcdEndpoint& endpoint) const {
  return endpoint.tls ? &tls_ : nullptr;
}

}  // namespace lapse
