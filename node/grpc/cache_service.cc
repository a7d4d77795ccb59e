#include "node/grpc/cache_service.h"

#include <google/protobuf/arena.h>
#include <grpcpp/alarm.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <type_traits>
#include <utility>
#include <vector>

#include "lapse/v1/cache.grpc.pb.h"
#include "node/core/threads.h"
#include "node/exec/error_status.h"
#include "node/exec/scheduler.h"
#include "node/grpc/operations/encoded_results.h"
#include "node/grpc/operations/operations.h"
#include "node/grpc/parse_cost.h"
#include "node/grpc/status.h"
#include "node/grpc/stream_thread.h"

namespace lapse {
namespace {

using google::protobuf::Arena;
using PipelineStream = grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

// Requests come as bytes, so that their memory can be claimed before they are parsed.
class Service final : public v1::CacheService::AsyncService {
 public:
  void RequestRawPipeline(grpc::ServerContext* context, PipelineStream* stream,
                          grpc::ServerCompletionQueue* queue, void* tag) {
    RequestAsyncBidiStreaming(IndexOf("Pipeline"), context, stream, queue, queue, tag);
  }

  template <typename Responder>
  void RequestRawUnary(int method, grpc::ServerContext* context, grpc::ByteBuffer* request,
                       Responder* responder, grpc::ServerCompletionQueue* queue, void* tag) {
    RequestAsyncUnary(method, context, request, responder, queue, queue, tag);
  }

  static int IndexOf(const std::string& method) {
    return v1::BatchRequest::descriptor()->file()->service(0)->FindMethodByName(method)->index();
  }
};

// Nothing announces a stop or a call's deadline to a parked call.
constexpr absl::Duration kLongestPark = absl::Milliseconds(100);
// Many calls may be blocked on keys for long.
constexpr absl::Duration kLongestBlock = absl::Seconds(1);

template <typename Response>
Response* CreateResponse(Arena& arena) {
  if constexpr (std::is_same_v<Response, EncodedResults>) {
    return Arena::Create<Response>(&arena);
  } else {
    return Arena::CreateMessage<Response>(&arena);
  }
}

// What gRPC is given to send.
template <typename Message>
Message& ToSend(Message& response) {
  return response;
}
// It takes the results out of `response`, to save copying them.
grpc::ByteBuffer ToSend(EncodedResults& response) {
  auto* results = new lapse::ByteBuffer(response.TakeResults());
  const auto free_results = [](void* sent) { delete static_cast<lapse::ByteBuffer*>(sent); };
  const std::array slices{grpc::Slice(response.EncodeHeader()),
                          grpc::Slice(results->data(), results->size(), free_results, results)};
  return {slices.data(), slices.size()};
}

template <typename Response>
size_t SizeOf(const Response& response, bool measured) {
  return measured ? response.GetCachedSize() : response.ByteSizeLong();
}

grpc::Status OutOfMemory(std::string_view text) {
  return ToGrpc(StatusOfError({v1::ERROR_REASON_OUT_OF_MEMORY, text}));
}

class Rpc;

struct Worker {
  Node& node;
  Service& service;
  const std::atomic<bool>& stopping;
  GrpcConnections& connections;
  std::unique_ptr<grpc::ServerCompletionQueue> queue;
  Operations operations{node, node.commands()};
  // For the calls that come while one is paused in a script. It is made when first needed.
  std::optional<Operations> spare_operations;
  bool in_script = false;
  size_t live_rpcs = 0;

  // Wakes the thread for its parked calls. Its tag is the worker, and is queued once at a time.
  grpc::Alarm alarm;
  std::atomic<bool> alarm_set = false;
  std::optional<Scheduler<Rpc>> parked;
  char call_ended = 0;  // Its address is a tag.
};

// The tag of a call's one operation on the queue.
class QueuedCall {
 public:
  explicit QueuedCall(Worker& worker) : live_calls_(++worker.live_rpcs) {}
  QueuedCall(const QueuedCall&) = delete;
  QueuedCall& operator=(const QueuedCall&) = delete;
  virtual ~QueuedCall() { --live_calls_; }

  // False once the call is over.
  virtual bool Advance(bool ok) = 0;

 protected:
  void* tag() { return this; }

 private:
  size_t& live_calls_;
};

// Waits for a call that the StreamThread serves.
class StreamArrival final : public QueuedCall {
 public:
  StreamArrival(Worker& worker, StreamThread& streams, StreamMethod& method)
      : QueuedCall(worker), worker_(worker), streams_(streams), method_(method) {
    call_->Await(worker.queue.get(), tag());
  }

 private:
  bool Advance(bool ok) override {
    if (!ok) return false;
    new StreamArrival(worker_, streams_, method_);
    streams_.Adopt(std::move(call_));
    return false;
  }

  Worker& worker_;
  StreamThread& streams_;
  StreamMethod& method_;
  std::unique_ptr<StreamCall> call_ = method_.NewCall();
};

// One call of CacheService.
class Rpc : public QueuedCall {
 public:
  Rpc(Worker& worker, bool may_block) : QueuedCall(worker), worker_(worker) {
    // IsCancelled() needs it. Nothing is done about the event itself.
    if (may_block) context_.AsyncNotifyWhenDone(&worker.call_ended);
    session_.ask_address = [this] { return AddressOf(context_); };
    session_.memory = &memory_.account();
  }

  // Runs the request, or takes up where it was parked.
  void Handle() {
    Node& node = worker_.node;
    if (!begun_ || session_.parking) {
      if (worker_.stopping) return Finish(ToGrpc(Stopping()));
      if (waited_ && std::chrono::system_clock::now() > context_.deadline()) {
        return Finish({grpc::DEADLINE_EXCEEDED, "the call's deadline passed while it waited"});
      }
      if (memory_.connection_closed() ||
          (session_.key_waiter() != nullptr && context_.IsCancelled())) {
        return Finish(grpc::Status::CANCELLED);
      }
      if (!memory_.account().waiting()) {
        if (const grpc::Status refusal = TryToRun(); !refusal.ok()) return Finish(refusal);
      }
      if (!begun_) return Park(WaitReason::kMemory);
    }
    // Once the node is stopping, no other thread is sure to sync what this call wrote.
    (worker_.stopping ? node.log().Sync() : node.log().Flush()).IgnoreError();
    const bool can_send = !session_.parking && node.admission().CanSendReply(session_.barrier);
    if (node.admission().LostLeaseSinceWrite(session_.barrier)) {
      return Finish(
          {grpc::UNKNOWN, "the primary lost its lease or its replicas, so the write may not last"});
    }
    if (can_send) return Finish(ToGrpc(status_));
    if (worker_.stopping && node.log().failing()) {
      return Finish(ToGrpc(absl::UnknownError(node.log().error().message())));
    }
    if (!session_.parking) return Park(WaitReason::kCommit);
    Park(session_.parking->reason, session_.parking->until);
  }

 protected:
  // Takes up the request that has arrived in bytes(). It is parsed into `request`.
  void Begin(google::protobuf::Message& request) {
    request_ = &request;
    request_bytes_ = bytes_.Length();
    memory_.Received(request_bytes_);
    Handle();
  }

  virtual grpc::Status Malformed() const = 0;
  virtual absl::Status Run(Operations& operations, Session& session) = 0;
  virtual size_t ResponseBytes(bool measured) const = 0;
  // Then many small replies, of which none waits for memory, may make a large response.
  virtual bool HasManyResults() const = 0;
  // gRPC keeps a serialized copy of the response.
  virtual void Answer(const grpc::Status& status) = 0;

  void ResponseSent() { memory_.Send(0); }
  grpc::ByteBuffer* bytes() { return &bytes_; }
  Arena& arena() { return arena_; }
  Worker& worker() { return worker_; }
  grpc::ServerContext* context() { return &context_; }
  grpc::ServerCompletionQueue* queue() { return worker_.queue.get(); }

 private:
  // Returns why the call must end at once, if it must. It has not begun_ if it waits to be parsed.
  grpc::Status TryToRun() try {
    memory_.Hold(request_bytes_, 0, /*keeps_claim=*/true);
    if (memory_.ConnectionExceeds(worker_.node.live_options().reply_buffer_bytes)) {
      return {grpc::RESOURCE_EXHAUSTED,
              "the responses that this connection has not read exceed client-reply-buffer-limit"};
    }
    if (!begun_) {
      if (grpc::Status refusal = Parse(); !refusal.ok() || !begun_) return refusal;
    }
    status_ = Run(worker_.in_script ? *worker_.spare_operations : worker_.operations, session_);
    // A whole response has been measured already. A parked batch holds part of one.
    response_bytes_ = ResponseBytes(/*measured=*/status_.ok());
    const bool keeps_claim = !session_.parking || session_.parking->reason == WaitReason::kMemory;
    memory_.Hold(request_bytes_, response_bytes_, keeps_claim);
    return grpc::Status::OK;
  } catch (const std::bad_alloc&) {
    if (!begun_) return OutOfMemory(ClientMemory::kAllocationError);
    return {grpc::UNKNOWN, "the node ran out of memory, and the request may have run"};
  }

  grpc::Status Parse() {
    const ClientMemory& all = worker_.node.client_memory();
    using enum ClientMemory::Grant;
    ClientMemory::Grant grant = kNow;
    if (request_bytes_ >= ClientMemory::kSmallBytes) {
      const bool harmless = request_bytes_ * kMostParsedTimes <= all.budget_bytes() / 2;
      const size_t parsed =
          harmless ? request_bytes_ : ParseCost(bytes_, *request_->GetDescriptor());
      // The parsed request takes the place of its bytes.
      const size_t wanted = parsed + (ClientMemory::kCopiesOfAWrite - 1) * request_bytes_;
      grant = memory_.account().Claim(wanted);
      if (grant == kRefused) return OutOfMemory(all.NoRoomFor(wanted));
    } else if (HasManyResults()) {
      grant = memory_.account().ClaimUnmeasured();
    }
    if (grant == kLater) return grpc::Status::OK;
    if (!grpc::SerializationTraits<google::protobuf::Message>::Deserialize(&bytes_, request_)
             .ok()) {
      return Malformed();
    }
    if (request_bytes_ >= ClientMemory::kStepBytes) request_bytes_ += arena_.SpaceAllocated();
    begun_ = true;
    return grpc::Status::OK;
  }

  void Park(WaitReason reason, absl::Duration until = absl::InfiniteDuration()) {
    waited_ = true;
    const absl::Duration retry_at = worker_.node.clock().Monotonic() +
                                    (reason == WaitReason::kKey ? kLongestBlock : kLongestPark);
    worker_.parked->Park(this, reason, std::min(retry_at, until));
    if (KeyWaiter* keys = session_.key_waiter()) worker_.parked->Listen(this, *keys);
  }

  void Finish(const grpc::Status& status) {
    begun_ = waited_ = false;
    session_.parking.reset();
    session_.barrier = {};
    bytes_.Clear();
    Answer(status);
    arena_.Reset();
    const size_t response_bytes = std::exchange(response_bytes_, 0);
    memory_.Send(status.ok() ? response_bytes : 0);
  }

  Worker& worker_;
  grpc::ServerContext context_;
  GrpcConnections::Share memory_{worker_.connections, context_};
  Session session_;
  grpc::ByteBuffer bytes_;
  Arena arena_;
  google::protobuf::Message* request_ = nullptr;
  size_t request_bytes_ = 0;
  size_t response_bytes_ = 0;
  bool begun_ = false;
  bool waited_ = false;
  absl::Status status_;
};

template <typename Request, typename Response, typename Sent = Response>
class UnaryRpc final : public Rpc {
 public:
  UnaryRpc(Worker& owner, int method)
      : Rpc(owner, std::is_same_v<Request, v1::CommandRequest> ||
                       std::is_same_v<Request, v1::BatchRequest>),
        method_(method) {
    owner.service.RequestRawUnary(method, context(), bytes(), &responder_, queue(), tag());
  }

 private:
  bool Advance(bool ok) override {
    if (!ok || answered_) return false;
    new UnaryRpc(worker(), method_);
    Begin(*request_);
    return true;
  }

  grpc::Status Malformed() const override { return {grpc::INTERNAL, "Unable to parse request"}; }
  bool HasManyResults() const override { return std::is_same_v<Response, EncodedResults>; }

  absl::Status Run(Operations& operations, Session& session) override {
    return operations.Handle(*request_, *response_, session);
  }

  size_t ResponseBytes(bool measured) const override { return SizeOf(*response_, measured); }

  void Answer(const grpc::Status& status) override {
    answered_ = true;
    responder_.Finish(ToSend(*response_), status, tag());
  }

  const int method_;
  Request* request_ = Arena::CreateMessage<Request>(&arena());
  Response* response_ = CreateResponse<Response>(arena());
  grpc::ServerAsyncResponseWriter<Sent> responder_{context()};
  bool answered_ = false;
};

class PipelineRpc final : public Rpc {
 public:
  explicit PipelineRpc(Worker& owner) : Rpc(owner, /*may_block=*/true) {
    owner.service.RequestRawPipeline(context(), &stream_, queue(), tag());
  }

 private:
  enum class Step : uint8_t { kAwaiting, kReading, kWriting, kFinishing };

  bool Advance(bool ok) override {
    if (step_ == Step::kFinishing || (!ok && step_ != Step::kReading)) return false;
    if (step_ == Step::kAwaiting) new PipelineRpc(worker());
    if (step_ != Step::kReading) {
      Read();
    } else if (!ok) {
      End(grpc::Status::OK);
    } else {
      Begin(*request_);
    }
    return true;
  }

  void Read() {
    step_ = Step::kReading;
    ResponseSent();
    request_ = Arena::CreateMessage<v1::PipelineRequest>(&arena());
    response_ = CreateResponse<EncodedResults>(arena());
    stream_.Read(bytes(), tag());
  }

  grpc::Status Malformed() const override {
    return {grpc::INVALID_ARGUMENT, "a message is not a PipelineRequest"};
  }
  bool HasManyResults() const override { return true; }

  absl::Status Run(Operations& operations, Session& session) override {
    return operations.Handle(*request_, *response_, session);
  }

  size_t ResponseBytes(bool measured) const override { return SizeOf(*response_, measured); }

  void Answer(const grpc::Status& status) override {
    if (!status.ok()) return End(status);
    step_ = Step::kWriting;
    stream_.Write(ToSend(*response_), tag());
  }

  void End(const grpc::Status& status) {
    step_ = Step::kFinishing;
    stream_.Finish(status, tag());
  }

  Step step_ = Step::kAwaiting;
  v1::PipelineRequest* request_ = nullptr;
  EncodedResults* response_ = nullptr;
  PipelineStream stream_{context()};
};

template <typename Request, typename Response, typename Sent = Response>
void AwaitUnary(Worker& worker, const std::string& method) {
  new UnaryRpc<Request, Response, Sent>(worker, Service::IndexOf(method));
}

// Takes up the parked calls that are due, and returns when the next one is.
gpr_timespec ResumeParked(Worker& worker) {
  const Clock& clock = worker.node.clock();
  Scheduler<Rpc>& parked = *worker.parked;
  if (!parked.empty()) {
    for (Rpc* rpc : parked.TakeDue(clock.Monotonic())) rpc->Handle();
  }
  if (parked.empty()) return gpr_inf_future(GPR_CLOCK_MONOTONIC);
  const int64_t wait_us =
      std::max<int64_t>(absl::ToInt64Microseconds(parked.due_at() - clock.Monotonic()), 0);
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_micros(wait_us, GPR_TIMESPAN));
}

// Handles the next event. The queue owns each QueuedCall, from its construction until Advance()
// says that it is over.
grpc::CompletionQueue::NextStatus TakeEvent(Worker& worker, gpr_timespec deadline) {
  void* tag = nullptr;
  bool ok = false;
  const auto next = worker.queue->AsyncNext(&tag, &ok, deadline);
  if (next != grpc::CompletionQueue::GOT_EVENT || tag == &worker.call_ended) return next;
  if (tag == &worker) {
    worker.alarm_set = false;
  } else if (auto* call = static_cast<QueuedCall*>(tag); !call->Advance(ok)) {
    delete call;
  }
  return next;
}

// The call that runs the script has no operation on the queue, and so is left alone.
void ServeDuringScript(Worker& worker) {
  constexpr int kMostEvents = 256;
  if (!worker.spare_operations) {
    worker.spare_operations.emplace(worker.node, worker.node.commands());
  }
  worker.in_script = true;
  ResumeParked(worker);
  const gpr_timespec until =
      gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_millis(1, GPR_TIMESPAN));
  for (int events = 0; events < kMostEvents; ++events) {
    if (TakeEvent(worker, until) != grpc::CompletionQueue::GOT_EVENT) break;
  }
  worker.in_script = false;
}

void Serve(Worker& worker) {
  worker.parked.emplace(worker.node.log().signals(), [&worker] {
    if (worker.alarm_set.exchange(true)) return;
    worker.alarm.Set(worker.queue.get(), gpr_inf_past(GPR_CLOCK_MONOTONIC), &worker);
  });
  worker.operations.gate().atomic_run().set_server([&worker] { ServeDuringScript(worker); });
  AwaitUnary<v1::GetRequest, v1::GetResponse>(worker, "Get");
  AwaitUnary<v1::SetRequest, v1::SetResponse>(worker, "Set");
  AwaitUnary<v1::DeleteRequest, v1::DeleteResponse>(worker, "Delete");
  AwaitUnary<v1::ExpireRequest, v1::ExpireResponse>(worker, "Expire");
  AwaitUnary<v1::PersistRequest, v1::PersistResponse>(worker, "Persist");
  AwaitUnary<v1::TtlRequest, v1::TtlResponse>(worker, "Ttl");
  AwaitUnary<v1::IncrementRequest, v1::IncrementResponse>(worker, "Increment");
  AwaitUnary<v1::ScanRequest, v1::ScanResponse>(worker, "Scan");
  AwaitUnary<v1::CommandRequest, v1::CommandResponse>(worker, "Command");
  // Its results are encoded already.
  AwaitUnary<v1::BatchRequest, EncodedResults, grpc::ByteBuffer>(worker, "Batch");
  new PipelineRpc(worker);
  // Each method always has an Rpc awaiting it, until the server shuts down.
  while (worker.live_rpcs > 0) {
    if (TakeEvent(worker, ResumeParked(worker)) == grpc::CompletionQueue::SHUTDOWN) break;
  }
  worker.parked.reset();  // So that no alarm is set on a queue that has shut down.
}

}  // namespace

struct CacheService::State {
  Service service;
  std::atomic<bool> stopping = false;
  std::vector<std::unique_ptr<Worker>> workers;
  std::vector<std::jthread> threads;
};

CacheService::CacheService(Node& node, GrpcConnections& connections, grpc::ServerBuilder& builder)
    : state_(std::make_unique<State>()) {
  builder.RegisterService(&state_->service);
  for (int64_t i = node.options().io_threads; i > 0; --i) {
    state_->workers.emplace_back(new Worker{node, state_->service, state_->stopping, connections,
                                            builder.AddCompletionQueue()});
  }
}

CacheService::~CacheService() {
  Join();
  for (const auto& worker : state_->workers) {
    worker->queue->Shutdown();
    void* tag = nullptr;
    for (bool ok = false; worker->queue->Next(&tag, &ok);) {
    }
  }
}

void CacheService::Start(StreamThread& streams, const std::vector<StreamMethod*>& methods) {
  for (const auto& worker : state_->workers) {
    for (StreamMethod* method : methods) new StreamArrival(*worker, streams, *method);
    state_->threads.push_back(StartThread("grpc", [&worker](const auto&) { Serve(*worker); }));
  }
}

void CacheService::RefuseCalls() { state_->stopping = true; }

void CacheService::Join() { state_->threads.clear(); }

}  // namespace lapse
