#include "client/cpp/rpc/connection.h"

#include <grpcpp/grpcpp.h>

#include <cerrno>
#include <chrono>
#include <climits>
#include <fstream>
#include <sstream>
#include <system_error>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/rpc/errors.h"
#include "client/cpp/rpc/instant.h"
#include "common/check.h"
#include "common/text.h"
#include "lapse/v1/admin.grpc.pb.h"
#include "lapse/v1/cache.grpc.pb.h"

namespace lapse::sdk::internal {
namespace {

using Admin = v1::AdminService::Stub;
using Cache = v1::CacheService::Stub;

// The stub's method for each request.
template <typename Request>
constexpr auto kMethod = nullptr;

absl::StatusOr<std::string> ReadPem(const std::string& path, const char* what, const char* label) {
  if (path.empty()) return std::string();
  const std::ifstream file(path, std::ios::binary);
  const std::string name = absl::StrCat("the ", what, " file ", Quoted(path, PATH_MAX));
  if (!file) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot read ", name, ": ", std::generic_category().message(errno)));
  }
  std::ostringstream text;
  text << file.rdbuf();
  if (absl::StrContains(text.str(), absl::StrCat(label, "-----"))) return text.str();
  return absl::InvalidArgumentError(absl::StrCat(name, " holds no ", label, " in PEM form"));
}

}  // namespace

struct Access {
  std::shared_ptr<grpc::ChannelCredentials> transport = grpc::InsecureChannelCredentials();
  Protection protection = Protection::kNone;
  std::string authorization;  // Empty without a password.
};

absl::StatusOr<std::shared_ptr<const Access>> LoadAccess(const Credentials& credentials) {
  auto access = std::make_shared<Access>();
  if (!credentials.password.empty()) {
    access->authorization = "Basic " + absl::Base64Escape("default:" + credentials.password);
  }
  if (!credentials.tls) return access;
  const TlsOptions& tls = *credentials.tls;
  if (tls.cert_file.empty() != tls.key_file.empty()) {
    return absl::InvalidArgumentError("a client's certificate and its key must be given together");
  }
  grpc::SslCredentialsOptions pem;
  LAPSE_ASSIGN_OR_RETURN(pem.pem_root_certs, ReadPem(tls.ca_file, "CA", "CERTIFICATE"));
  LAPSE_ASSIGN_OR_RETURN(pem.pem_cert_chain, ReadPem(tls.cert_file, "certificate", "CERTIFICATE"));
  LAPSE_ASSIGN_OR_RETURN(pem.pem_private_key, ReadPem(tls.key_file, "key", "PRIVATE KEY"));
  access->transport = grpc::SslCredentials(pem);
  access->protection = tls.cert_file.empty() ? Protection::kTls : Protection::kMutualTls;
  return access;
}

namespace {

std::shared_ptr<grpc::Channel> Dial(const std::string& address, const Access& access) {
  grpc::ChannelArguments arguments;
  // Or even loopback calls go through $http_proxy.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // The node has a limit of its own, far above gRPC's 4 MiB.
  arguments.SetMaxReceiveMessageSize(-1);
  // A shared pool would hand a new channel the backoff of the one that it replaces.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // The scheme keeps a host named "unix" from being taken for one.
  return grpc::CreateCustomChannel("dns:///" + address, access.transport, arguments);
}

}  // namespace

struct Connection::Channel {
  Channel(const std::string& address, const Access& access)
      : channel(Dial(address, access)), cache(channel), admin(channel) {}

  template <typename... Parameters, typename... Arguments>
  grpc::Status Invoke(grpc::Status (Cache::*method)(Parameters...), Arguments&&... arguments) {
    return (cache.*method)(std::forward<Arguments>(arguments)...);
  }

  template <typename... Parameters, typename... Arguments>
  grpc::Status Invoke(grpc::Status (Admin::*method)(Parameters...), Arguments&&... arguments) {
    return (admin.*method)(std::forward<Arguments>(arguments)...);
  }

  std::shared_ptr<grpc::Channel> channel;
  Cache cache;
  Admin admin;
};

Connection::Connection(std::string address, std::shared_ptr<const Access> access)
    : address_(std::move(address)), access_(std::move(access)) {}

std::shared_ptr<Connection::Channel> Connection::UsableChannel() {
  const MutexLock lock(mu_);
  // A failed channel refuses calls until its backoff ends, long after the node may be back.
  if (channel_ == nullptr ||
      channel_->channel->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_TRANSIENT_FAILURE) {
    channel_ = std::make_shared<Channel>(address_, *access_);
  }
  return channel_;
}

void Connection::Redial() {
  const MutexLock lock(mu_);
  // One that is still connecting gives up by itself.
  if (channel_ != nullptr &&
      channel_->channel->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY) {
    channel_ = nullptr;
  }
}

std::shared_ptr<grpc::Channel> Connection::channel() { return UsableChannel()->channel; }

void Connection::Authorize(grpc::ClientContext& context) const {
  if (!access_->authorization.empty()) context.AddMetadata("authorization", access_->authorization);
}

absl::Status Connection::Explain(const grpc::Status& status) const {
  v1::Error details;
  if (!details.ParseFromString(status.error_details())) details.Clear();
  const absl::Status plain(static_cast<absl::StatusCode>(status.error_code()),
                           status.error_message());
  return WithReason(ExplainFailure(plain, address_, access_->protection), details);
}

template <typename Response, typename Request>
absl::StatusOr<Response> Connection::Call(const Request& request, absl::Duration timeout) {
  LAPSE_RETURN_IF_ERROR(CheckEncodable(request.ByteSizeLong()));
  const std::shared_ptr<Channel> channel = UsableChannel();
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + Bounded(timeout));
  Authorize(context);
  Response response;
  const grpc::Status status = channel->Invoke(kMethod<Request>, &context, request, &response);
  if (status.ok()) return response;
  if (status.error_code() == grpc::StatusCode::DEADLINE_EXCEEDED) {
    return TimedOut(address_, timeout);
  }
  return Explain(status);
}

// Makes Call available for one RPC.
#define LAPSE_UNARY_RPC(Stub, Name)                                                      \
  namespace {                                                                            \
  template <>                                                                            \
  constexpr auto kMethod<v1::Name##Request> = &Stub::Name;                               \
  }                                                                                      \
  template absl::StatusOr<v1::Name##Response> Connection::Call(const v1::Name##Request&, \
                                                               absl::Duration)

LAPSE_UNARY_RPC(Cache, Get);
LAPSE_UNARY_RPC(Cache, Set);
LAPSE_UNARY_RPC(Cache, Delete);
LAPSE_UNARY_RPC(Cache, Expire);
LAPSE_UNARY_RPC(Cache, Persist);
LAPSE_UNARY_RPC(Cache, Ttl);
LAPSE_UNARY_RPC(Cache, Increment);
LAPSE_UNARY_RPC(Cache, Scan);
LAPSE_UNARY_RPC(Cache, Command);
LAPSE_UNARY_RPC(Cache, Batch);
LAPSE_UNARY_RPC(Admin, Status);
LAPSE_UNARY_RPC(Admin, Activity);
LAPSE_UNARY_RPC(Admin, Reach);
LAPSE_UNARY_RPC(Admin, Promote);
LAPSE_UNARY_RPC(Admin, RemoveMember);
LAPSE_UNARY_RPC(Admin, GetOptions);
LAPSE_UNARY_RPC(Admin, SetOptions);
LAPSE_UNARY_RPC(Admin, PauseReplica);
LAPSE_UNARY_RPC(Admin, StepReplica);
LAPSE_UNARY_RPC(Admin, ResumeReplica);
LAPSE_UNARY_RPC(Admin, PauseWrites);
LAPSE_UNARY_RPC(Admin, Verify);

}  // namespace lapse::sdk::internal
