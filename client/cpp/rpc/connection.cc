#include "client/cpp/rpc/connection.h"

#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/proto_utils.h>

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
#include "absl/strings/strip.h"
#include "client/cpp/rpc/errors.h"
#include "client/cpp/rpc/instant.h"
#include "common/address.h"
#include "common/check.h"
#include "common/dialling.h"
#include "common/text.h"
#include "lapse/v1/cache.pb.h"

namespace lapse::sdk::internal {
namespace {

// A request is named after its RPC, in the file of its service.
std::string MethodOf(const google::protobuf::Descriptor& request) {
  return absl::StrCat("/", request.file()->service(0)->full_name(), "/",
                      absl::StripSuffix(request.name(), "Request"));
}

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

absl::StatusOr<std::string> ParseAddress(std::string_view address) {
  HostPort parts{.port = ParseInteger(kDefaultUrl.substr(kDefaultUrl.rfind(':') + 1)).value_or(0)};
  absl::Status read = ReadHostPort(address, parts);
  // A resolver would take the number for an IPv4 address.
  if (ParseInteger(address).has_value()) read = absl::InvalidArgumentError("the host is missing");
  if (read.ok()) return JoinHostPort(parts.host, parts.port);
  return absl::InvalidArgumentError(absl::StrCat("bad address ", Quoted(address), ": ",
                                                 read.message(),
                                                 "; write lapse://HOST:PORT or HOST:PORT"));
}

struct Access {
  std::shared_ptr<grpc::ChannelCredentials> transport = grpc::InsecureChannelCredentials();
  // A node that dislikes the client's TLS, or its lack of it, can only hang up.
  const char* hang_up_remedy = "; if the node uses TLS, write lapses://";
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
  access->hang_up_remedy =
      tls.cert_file.empty()
          ? "; the node may use no TLS, or ask for a client certificate (tls_cert and tls_key)"
          : "; the node may use no TLS, or may not trust the client certificate";
  return access;
}

Connection::Connection(std::string address, std::shared_ptr<const Access> access)
    : address_(std::move(address)), access_(std::move(access)) {}

std::shared_ptr<grpc::Channel> Connection::channel() {
  const MutexLock lock(mu_);
  // A failed channel refuses calls until its backoff ends, long after the node may be back.
  if (channel_ != nullptr &&
      channel_->GetState(/*try_to_connect=*/false) != GRPC_CHANNEL_TRANSIENT_FAILURE) {
    return channel_;
  }
  PrepareToDial();
  grpc::ChannelArguments arguments;
  // Or even loopback calls go through $http_proxy.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // The node has a limit of its own, far above gRPC's 4 MiB.
  arguments.SetMaxReceiveMessageSize(-1);
  // A shared pool would hand a new channel the backoff of the one that it replaces.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // The scheme keeps a host named "unix" from being taken for one.
  channel_ = grpc::CreateCustomChannel("dns:///" + address_, access_->transport, arguments);
  return channel_;
}

void Connection::Redial() {
  const MutexLock lock(mu_);
  // One that is still connecting gives up by itself.
  if (channel_ != nullptr && channel_->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY) {
    channel_ = nullptr;
  }
}

void Connection::Authorize(grpc::ClientContext& context) const {
  if (!access_->authorization.empty()) context.AddMetadata("authorization", access_->authorization);
}

absl::Status Connection::Explain(const grpc::Status& status) const {
  v1::Error details;
  if (!details.ParseFromString(status.error_details())) details.Clear();
  const absl::Status plain(static_cast<absl::StatusCode>(status.error_code()),
                           status.error_message());
  return WithReason(ExplainFailure(plain, address_, access_->hang_up_remedy), details);
}

absl::Status Connection::Invoke(const google::protobuf::Message& request,
                                google::protobuf::Message& response, absl::Duration timeout) {
  LAPSE_RETURN_IF_ERROR(CheckEncodable(request.ByteSizeLong()));
  grpc::TemplatedGenericStub<google::protobuf::Message, google::protobuf::Message> stub(channel());
  grpc::CompletionQueue queue;
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + Bounded(timeout));
  Authorize(context);
  const std::string method = MethodOf(*request.GetDescriptor());
  const auto call = stub.PrepareUnaryCall(&context, method, request, &queue);
  grpc::Status status;
  void* tag = &status;
  bool ok = false;
  call->StartCall();
  call->Finish(&response, &status, tag);
  LAPSE_CHECK(queue.Next(&tag, &ok));
  if (status.error_code() == grpc::DEADLINE_EXCEEDED) return TimedOut(address_, timeout);
  return status.ok() ? absl::OkStatus() : Explain(status);
}

}  // namespace lapse::sdk::internal
