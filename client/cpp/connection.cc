#include "client/cpp/connection.h"

#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <limits>
#include <thread>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/address.h"
#include "common/check.h"
#include "lapse/v1/admin.grpc.pb.h"
#include "lapse/v1/cache.grpc.pb.h"

namespace lapse::sdk::internal {
namespace {

using Admin = v1::AdminService::Stub;
using Cache = v1::CacheService::Stub;

// The stub's method for each request.
template <typename Request>
constexpr auto kMethod = nullptr;

// Keeps a timeout within what the standard clocks can add.
std::chrono::nanoseconds Bounded(absl::Duration timeout) {
  return absl::ToChronoNanoseconds(
      std::clamp(timeout, absl::ZeroDuration(), absl::Hours(24 * 365)));
}

// gRPC aborts on a message that Protobuf cannot encode.
absl::Status CheckEncodable(const google::protobuf::MessageLite& request) {
  const size_t size = request.ByteSizeLong();
  if (std::cmp_less_equal(size, std::numeric_limits<int>::max())) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the request has ", size, " bytes, and no message can pass 2 GiB"));
}

absl::Status TimedOut(const std::string& address, absl::Duration timeout) {
  return absl::DeadlineExceededError(
      absl::StrCat(address, " did not answer within ", absl::FormatDuration(timeout)));
}

absl::Status FromGrpc(const grpc::Status& status, const std::string& address) {
  const std::string message = status.error_message();
  if (status.error_code() != grpc::StatusCode::UNAVAILABLE) {
    return {static_cast<absl::StatusCode>(status.error_code()), message};
  }
  if (absl::StartsWith(message, "failed to connect")) {
    // The cause comes last, behind several layers of gRPC's own wording.
    const size_t colon = message.rfind(": ");
    const std::string cause = colon == std::string::npos ? message : message.substr(colon + 2);
    const char* remedy = absl::StrContains(cause, "HTTP/2")
                             ? "; give the node's grpc-port, which by default is its port + 1000"
                             : "";
    return absl::UnavailableError(absl::StrCat("cannot reach ", address, ": ", cause, remedy));
  }
  return absl::UnavailableError(absl::StrCat(address, " is unavailable: ", message));
}

std::shared_ptr<grpc::Channel> Dial(const std::string& address) {
  grpc::ChannelArguments arguments;
  // Or even loopback calls go through $http_proxy.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // The node has a limit of its own, far above gRPC's 4 MiB.
  arguments.SetMaxReceiveMessageSize(-1);
  // A shared pool would hand a new channel the backoff of the one that it replaces.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // The scheme keeps a host named "unix" from being taken for one.
  return grpc::CreateCustomChannel("dns:///" + address, grpc::InsecureChannelCredentials(),
                                   arguments);
}

// gRPC's blocking streams have no timeout for a single read or write. So this drives an
// asynchronous one from a thread of its own, and callers wait on a condition.
class GrpcStream final : public Stream {
 public:
  GrpcStream(std::shared_ptr<Cache> stub, std::string address)
      : stub_(std::move(stub)),
        address_(std::move(address)),
        call_(stub_->AsyncPipeline(&context_, &events_, &started_)),
        pump_(&GrpcStream::Pump, this) {}

  GrpcStream(const GrpcStream&) = delete;
  GrpcStream& operator=(const GrpcStream&) = delete;

  ~GrpcStream() override {
    context_.TryCancel();
    pump_.join();
  }

  absl::Status Write(const v1::PipelineRequest& request, absl::Duration timeout) override {
    LAPSE_RETURN_IF_ERROR(CheckEncodable(request));
    std::unique_lock lock(mu_);
    Await(lock, timeout, [&] { return !writing_ && !closing_; });
    LAPSE_RETURN_IF_ERROR(error_);
    writing_ = true;
    call_->Write(request, &written_);
    return absl::OkStatus();
  }

  absl::StatusOr<v1::PipelineResponse> Read(absl::Duration timeout) override {
    std::unique_lock lock(mu_);
    Await(lock, timeout, [&] { return !responses_.empty(); });
    if (responses_.empty()) return error_;
    v1::PipelineResponse response = std::move(responses_.front());
    responses_.pop_front();
    return response;
  }

 private:
  // Returns once `ready` holds or `error_` is set.
  template <typename Condition>
  void Await(std::unique_lock<std::mutex>& lock, absl::Duration timeout, Condition ready) {
    if (changed_.wait_for(lock, Bounded(timeout), [&] { return ready() || !error_.ok(); })) return;
    error_ = TimedOut(address_, timeout);
    context_.TryCancel();
    changed_.notify_all();
  }

  void Pump() {
    void* event = nullptr;
    bool ok = false;
    bool finished = false;
    while (events_.Next(&event, &ok)) {
      const std::lock_guard lock(mu_);
      if (event == &finished_) {
        finished = true;
        error_.Update(outcome_.ok() ? absl::UnavailableError(address_ + " closed the stream")
                                    : FromGrpc(outcome_, address_));
      } else {
        Advance(event, ok);
      }
      if (finished && !writing_) events_.Shutdown();
      changed_.notify_all();
    }
  }

  // Requires: `mu_` is held.
  void Advance(const void* event, bool ok) {
    if (!ok) closing_ = true;
    if (event != &read_) writing_ = false;
    if (event == &written_) return;  // If it failed, so will the read that is under way.
    if (!ok) {
      call_->Finish(&outcome_, &finished_);
      return;
    }
    if (event == &read_ && error_.ok()) responses_.push_back(std::move(incoming_));
    call_->Read(&incoming_, &read_);
  }

  // Their addresses tell the queue's events apart.
  char started_ = 0;
  char written_ = 0;
  char read_ = 0;
  char finished_ = 0;

  std::mutex mu_;  // Guards the four fields after `changed_`.
  std::condition_variable changed_;
  bool writing_ = true;  // gRPC allows one write at a time, and counts the start as one.
  bool closing_ = false;
  absl::Status error_;
  std::deque<v1::PipelineResponse> responses_;

  const std::shared_ptr<Cache> stub_;
  const std::string address_;
  grpc::CompletionQueue events_;
  grpc::ClientContext context_;
  v1::PipelineResponse incoming_;
  grpc::Status outcome_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::PipelineRequest, v1::PipelineResponse>> call_;
  std::thread pump_;
};

}  // namespace

struct Connection::Channel {
  explicit Channel(const std::string& address)
      : channel(Dial(address)), cache(channel), admin(channel) {}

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

absl::StatusOr<std::shared_ptr<Connection>> Connection::Create(std::string_view url) {
  LAPSE_ASSIGN_OR_RETURN(std::string address, ParseUrl(url));
  return std::make_shared<Connection>(std::move(address));
}

Connection::Connection(std::string address) : address_(std::move(address)) {}

std::shared_ptr<Connection::Channel> Connection::UsableChannel() {
  const std::lock_guard lock(mu_);
  // A failed channel refuses calls until its backoff ends, long after the node may be back.
  if (channel_ == nullptr ||
      channel_->channel->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_TRANSIENT_FAILURE) {
    channel_ = std::make_shared<Channel>(address_);
  }
  return channel_;
}

std::unique_ptr<Stream> Connection::OpenStream() {
  const std::shared_ptr<Channel> channel = UsableChannel();
  return std::make_unique<GrpcStream>(std::shared_ptr<Cache>(channel, &channel->cache), address_);
}

template <typename Response, typename Request>
absl::StatusOr<Response> Connection::Call(const Request& request, absl::Duration timeout) {
  LAPSE_RETURN_IF_ERROR(CheckEncodable(request));
  const std::shared_ptr<Channel> channel = UsableChannel();
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + Bounded(timeout));
  Response response;
  const grpc::Status status = channel->Invoke(kMethod<Request>, &context, request, &response);
  if (status.ok()) return response;
  if (status.error_code() == grpc::StatusCode::DEADLINE_EXCEEDED) {
    return TimedOut(address_, timeout);
  }
  return FromGrpc(status, address_);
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
LAPSE_UNARY_RPC(Admin, GetOptions);
LAPSE_UNARY_RPC(Admin, SetOptions);
LAPSE_UNARY_RPC(Admin, PauseReplica);
LAPSE_UNARY_RPC(Admin, StepReplica);
LAPSE_UNARY_RPC(Admin, ResumeReplica);
LAPSE_UNARY_RPC(Admin, PauseWrites);
LAPSE_UNARY_RPC(Admin, Verify);

}  // namespace lapse::sdk::internal
