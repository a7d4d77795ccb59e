#include "node/grpc/cache_service.h"

#include <google/protobuf/arena.h>
#include <grpcpp/alarm.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <optional>
#include <string>
#include <thread>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "lapse/v1/cache.grpc.pb.h"
#include "node/core/threads.h"
#include "node/exec/scheduler.h"
#include "node/grpc/operations/encoded_results.h"
#include "node/grpc/operations/operations.h"
#include "node/grpc/status.h"
#include "node/grpc/stream_thread.h"
#include "node/grpc/unsent_bytes.h"

namespace lapse {
namespace {

using google::protobuf::Arena;
// Of bytes, since a typed stream reports a message that it cannot parse as the end of the requests.
using PipelineStream = grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

class Service final : public v1::CacheService::AsyncService {
 public:
  void RequestRawPipeline(grpc::ServerContext* context, PipelineStream* stream,
                          grpc::ServerCompletionQueue* queue, void* tag) {
    RequestAsyncBidiStreaming(IndexOf("Pipeline"), context, stream, queue, queue, tag);
  }

  // Only the response is raw, as its results are encoded already.
  void RequestRawBatch(grpc::ServerContext* context, v1::BatchRequest* request,
                       grpc::ServerAsyncResponseWriter<grpc::ByteBuffer>* responder,
                       grpc::CompletionQueue* call_queue, grpc::ServerCompletionQueue* queue,
                       void* tag) {
    RequestAsyncUnary(IndexOf("Batch"), context, request, responder, call_queue, queue, tag);
  }

 private:
  static int IndexOf(const std::string& method) {
    return v1::BatchRequest::descriptor()->file()->service(0)->FindMethodByName(method)->index();
  }
};

// Nothing announces a stop or a call's deadline to a parked call.
constexpr absl::Duration kLongestPark = absl::Milliseconds(100);

// From a peer such as ipv4:10.0.0.1:5000 or ipv6:%5B::1%5D:5000.
std::string AddressOf(const std::string& peer) {
  return absl::StrReplaceAll(peer.substr(peer.find(':') + 1), {{"%5B", "["}, {"%5D", "]"}});
}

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

class Rpc;

struct Worker {
  Node& node;
  Service& service;
  const std::atomic<bool>& stopping;
  UnsentBytes& unsent;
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
  explicit Rpc(Worker& worker) : QueuedCall(worker), worker_(worker) {
    session_.ask_address = [this] { return AddressOf(context_.peer()); };
  }

  // Runs the request, or takes up where it was parked.
  void Handle() {
    Node& node = worker_.node;
    if (!std::exchange(begun_, true) || session_.parking) {
      if (worker_.stopping) return Finish(ToGrpc(Stopping()));
      if (session_.parking && std::chrono::system_clock::now() > context_.deadline()) {
        return Finish({grpc::DEADLINE_EXCEEDED, "the call's deadline passed while it waited"});
      }
      unsent_.Set(0);
      if (unsent_.ConnectionExceeds(node.live_options().reply_buffer_bytes)) {
        return Finish({grpc::RESOURCE_EXHAUSTED,
                       "the responses that this connection has not read exceed "
                       "client-reply-buffer-limit"});
      }
      status_ = Run(worker_.in_script ? *worker_.spare_operations : worker_.operations, session_);
      // A whole response has been measured already. A parked batch holds part of one.
      unsent_.Set(ResponseBytes(/*measured=*/status_.ok()));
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
    const absl::Duration retry_at = node.clock().Monotonic() + kLongestPark;
    if (!session_.parking) return worker_.parked->Park(this, WaitReason::kCommit, retry_at);
    const Parking& parking = *session_.parking;
    worker_.parked->Park(this, parking.reason, std::min(retry_at, parking.until));
  }

 protected:
  virtual absl::Status Run(Operations& operations, Session& session) = 0;
  virtual size_t ResponseBytes(bool measured) const = 0;
  // Frees the request and the response, of which gRPC keeps a serialized copy.
  virtual void Answer(const grpc::Status& status) = 0;

  void ResponseSent() { unsent_.Set(0); }
  Worker& worker() { return worker_; }
  grpc::ServerContext* context() { return &context_; }
  grpc::ServerCompletionQueue* queue() { return worker_.queue.get(); }

 private:
  void Finish(const grpc::Status& status) {
    begun_ = false;
    session_.parking.reset();
    session_.barrier = {};
    Answer(status);
  }

  Worker& worker_;
  grpc::ServerContext context_;
  UnsentBytes::Share unsent_{worker_.unsent, context_};
  Session session_;
  bool begun_ = false;
  absl::Status status_;
};

template <typename Request, typename Response, typename Sent = Response>
class UnaryRpc final : public Rpc {
 public:
  using Responder = grpc::ServerAsyncResponseWriter<Sent>;
  using Await = void (Service::*)(grpc::ServerContext*, Request*, Responder*,
                                  grpc::CompletionQueue*, grpc::ServerCompletionQueue*, void*);

  UnaryRpc(Worker& owner, Await await) : Rpc(owner), await_(await) {
    (owner.service.*await)(context(), request_, &responder_, queue(), queue(), tag());
  }

 private:
  bool Advance(bool ok) override {
    if (!ok || answered_) return false;
    new UnaryRpc(worker(), await_);
    Handle();
    return true;
  }

  absl::Status Run(Operations& operations, Session& session) override {
    return operations.Handle(*request_, *response_, session);
  }

  size_t ResponseBytes(bool measured) const override { return SizeOf(*response_, measured); }

  void Answer(const grpc::Status& status) override {
    answered_ = true;
    responder_.Finish(ToSend(*response_), status, tag());
    arena_.Reset();
  }

  Await await_;
  Arena arena_;
  Request* request_ = Arena::CreateMessage<Request>(&arena_);
  Response* response_ = CreateResponse<Response>(arena_);
  Responder responder_{context()};
  bool answered_ = false;
};

class PipelineRpc final : public Rpc {
 public:
  explicit PipelineRpc(Worker& owner) : Rpc(owner) {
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
    } else if (grpc::SerializationTraits<v1::PipelineRequest>::Deserialize(&bytes_, request_)
                   .ok()) {
      Handle();
    } else {
      End({grpc::INVALID_ARGUMENT, "a message is not a PipelineRequest"});
    }
    return true;
  }

  void Read() {
    step_ = Step::kReading;
    ResponseSent();
    request_ = Arena::CreateMessage<v1::PipelineRequest>(&arena_);
    response_ = CreateResponse<EncodedResults>(arena_);
    stream_.Read(&bytes_, tag());
  }

  absl::Status Run(Operations& operations, Session& session) override {
    return operations.Handle(*request_, *response_, session);
  }

  size_t ResponseBytes(bool measured) const override { return SizeOf(*response_, measured); }

  void Answer(const grpc::Status& status) override {
    if (!status.ok()) return End(status);
    step_ = Step::kWriting;
    stream_.Write(ToSend(*response_), tag());
    arena_.Reset();
  }

  void End(const grpc::Status& status) {
    step_ = Step::kFinishing;
    stream_.Finish(status, tag());
    arena_.Reset();
  }

  Step step_ = Step::kAwaiting;
  Arena arena_;
  v1::PipelineRequest* request_ = nullptr;
  EncodedResults* response_ = nullptr;
  grpc::ByteBuffer bytes_;
  PipelineStream stream_{context()};
};

template <typename Base, typename Request, typename Response, typename... Rest>
void AwaitUnary(Worker& worker,
                void (Base::*await)(grpc::ServerContext*, Request*,
                                    grpc::ServerAsyncResponseWriter<Response>*, Rest...)) {
  new UnaryRpc<Request, Response>(worker, await);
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
  if (next != grpc::CompletionQueue::GOT_EVENT) return next;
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
  AwaitUnary(worker, &Service::RequestGet);
  AwaitUnary(worker, &Service::RequestSet);
  AwaitUnary(worker, &Service::RequestDelete);
  AwaitUnary(worker, &Service::RequestExpire);
  AwaitUnary(worker, &Service::RequestPersist);
  AwaitUnary(worker, &Service::RequestTtl);
  AwaitUnary(worker, &Service::RequestIncrement);
  AwaitUnary(worker, &Service::RequestScan);
  AwaitUnary(worker, &Service::RequestCommand);
  new UnaryRpc<v1::BatchRequest, EncodedResults, grpc::ByteBuffer>(worker,
                                                                   &Service::RequestRawBatch);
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
  UnsentBytes unsent;
  std::vector<std::unique_ptr<Worker>> workers;
  std::vector<std::jthread> threads;
};

CacheService::CacheService(Node& node, grpc::ServerBuilder& builder)
    : state_(std::make_unique<State>()) {
  builder.RegisterService(&state_->service);
  for (int64_t i = node.options().io_threads; i > 0; --i) {
    state_->workers.emplace_back(new Worker{node, state_->service, state_->stopping, state_->unsent,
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
