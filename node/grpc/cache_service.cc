#include "node/grpc/cache_service.h"

#include <google/protobuf/arena.h>
#include <grpcpp/alarm.h>
#include <grpcpp/server_builder.h>

#include <atomic>
#include <chrono>
#include <optional>
#include <thread>
#include <vector>

#include "lapse/v1/cache.grpc.pb.h"
#include "node/grpc/operations.h"
#include "node/grpc/status.h"
#include "node/threads.h"

namespace lapse {
namespace {

using google::protobuf::Arena;
// Of bytes, since a typed stream reports a message that it cannot parse as the end of the requests.
using PipelineStream = grpc::ServerAsyncReaderWriter<v1::PipelineResponse, grpc::ByteBuffer>;

class Service final : public v1::CacheService::AsyncService {
 public:
  void RequestRawPipeline(grpc::ServerContext* context, PipelineStream* stream,
                          grpc::ServerCompletionQueue* queue, void* tag) {
    const auto* service = v1::PipelineRequest::descriptor()->file()->service(0);
    const int method = service->FindMethodByName("Pipeline")->index();
    RequestAsyncBidiStreaming(method, context, stream, queue, queue, tag);
  }
};

constexpr std::chrono::milliseconds kLogRetryInterval{100};

struct Worker {
  Node& node;
  Service& service;
  const std::atomic<bool>& stopping;
  std::unique_ptr<grpc::ServerCompletionQueue> queue;
  Operations operations{node};
  size_t live_rpcs = 0;
};

// One call, with one operation on the queue at a time. It is that operation's tag.
class Rpc {
 public:
  explicit Rpc(Worker& worker) : worker_(worker) { ++worker.live_rpcs; }
  Rpc(const Rpc&) = delete;
  Rpc& operator=(const Rpc&) = delete;
  virtual ~Rpc() { --worker_.live_rpcs; }

  // False once the call is over.
  bool Proceed(bool ok) {
    if (!retry_) return Advance(ok);
    retry_.reset();
    AnswerOnceLogged();
    return true;
  }

 protected:
  virtual bool Advance(bool ok) = 0;
  virtual void Answer(const grpc::Status& status) = 0;

  template <typename Request, typename Response>
  void Handle(const Request& request, Response& response) {
    if (worker_.stopping) return Answer(ToGrpc(Stopping()));
    status_ = worker_.operations.Handle(request, response);
    written_sequence_ = worker_.operations.written_sequence();
    AnswerOnceLogged();
  }

  Worker& worker() { return worker_; }
  grpc::ServerContext* context() { return &context_; }
  grpc::ServerCompletionQueue* queue() { return worker_.queue.get(); }
  void* tag() { return this; }

 private:
  void AnswerOnceLogged() {
    Log& log = worker_.node.log();
    const absl::Status flushed = log.Flush();
    if (log.HasFlushed(written_sequence_)) return Answer(ToGrpc(status_));
    if (worker_.stopping) return Answer(ToGrpc(absl::DataLossError(flushed.message())));
    retry_.emplace().Set(queue(), std::chrono::system_clock::now() + kLogRetryInterval, tag());
  }

  Worker& worker_;
  grpc::ServerContext context_;
  absl::Status status_;
  uint64_t written_sequence_ = 0;
  std::optional<grpc::Alarm> retry_;
};

template <typename Request, typename Response>
class UnaryRpc final : public Rpc {
 public:
  using Responder = grpc::ServerAsyncResponseWriter<Response>;
  using Await = void (Service::*)(grpc::ServerContext*, Request*, Responder*,
                                  grpc::CompletionQueue*, grpc::ServerCompletionQueue*, void*);

  UnaryRpc(Worker& owner, Await await) : Rpc(owner), await_(await) {
    (owner.service.*await)(context(), request_, &responder_, queue(), queue(), tag());
  }

 private:
  bool Advance(bool ok) override {
    if (!ok || answered_) return false;
    new UnaryRpc(worker(), await_);
    Handle(*request_, *response_);
    return true;
  }

  void Answer(const grpc::Status& status) override {
    answered_ = true;
    responder_.Finish(*response_, status, tag());
  }

  Await await_;
  Arena arena_;
  Request* request_ = Arena::CreateMessage<Request>(&arena_);
  Response* response_ = Arena::CreateMessage<Response>(&arena_);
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
      Finish(grpc::Status::OK);
    } else if (grpc::SerializationTraits<v1::PipelineRequest>::Deserialize(&bytes_, request_)
                   .ok()) {
      Handle(*request_, *response_);
    } else {
      Finish({grpc::INVALID_ARGUMENT, "a message is not a PipelineRequest"});
    }
    return true;
  }

  void Read() {
    step_ = Step::kReading;
    arena_.Reset();
    request_ = Arena::CreateMessage<v1::PipelineRequest>(&arena_);
    response_ = Arena::CreateMessage<v1::PipelineResponse>(&arena_);
    stream_.Read(&bytes_, tag());
  }

  void Answer(const grpc::Status& status) override {
    if (!status.ok()) return Finish(status);
    step_ = Step::kWriting;
    stream_.Write(*response_, tag());
  }

  void Finish(const grpc::Status& status) {
    step_ = Step::kFinishing;
    stream_.Finish(status, tag());
  }

  Step step_ = Step::kAwaiting;
  Arena arena_;
  v1::PipelineRequest* request_ = nullptr;
  v1::PipelineResponse* response_ = nullptr;
  grpc::ByteBuffer bytes_;
  PipelineStream stream_{context()};
};

template <typename Base, typename Request, typename Response, typename... Rest>
void AwaitUnary(Worker& worker,
                void (Base::*await)(grpc::ServerContext*, Request*,
                                    grpc::ServerAsyncResponseWriter<Response>*, Rest...)) {
  new UnaryRpc<Request, Response>(worker, await);
}

// The queue owns each Rpc, from its construction until Proceed() says that it is over.
void Serve(Worker& worker) {
  AwaitUnary(worker, &Service::RequestGet);
  AwaitUnary(worker, &Service::RequestSet);
  AwaitUnary(worker, &Service::RequestDelete);
  AwaitUnary(worker, &Service::RequestExpire);
  AwaitUnary(worker, &Service::RequestPersist);
  AwaitUnary(worker, &Service::RequestTtl);
  AwaitUnary(worker, &Service::RequestIncrement);
  AwaitUnary(worker, &Service::RequestScan);
  AwaitUnary(worker, &Service::RequestCommand);
  AwaitUnary(worker, &Service::RequestBatch);
  new PipelineRpc(worker);
  void* tag = nullptr;
  bool ok = false;
  // Each method always has an Rpc awaiting it, until the server shuts down.
  while (worker.live_rpcs > 0 && worker.queue->Next(&tag, &ok)) {
    auto* rpc = static_cast<Rpc*>(tag);
    if (!rpc->Proceed(ok)) delete rpc;
  }
}

}  // namespace

struct CacheService::State {
  Service service;
  std::atomic<bool> stopping = false;
  std::vector<std::unique_ptr<Worker>> workers;
  std::vector<std::jthread> threads;
};

CacheService::CacheService(Node& node, grpc::ServerBuilder& builder)
    : state_(std::make_unique<State>()) {
  builder.RegisterService(&state_->service);
  for (int64_t i = node.options().io_threads; i > 0; --i) {
    state_->workers.emplace_back(
        new Worker{node, state_->service, state_->stopping, builder.AddCompletionQueue()});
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

void CacheService::Start() {
  for (const auto& worker : state_->workers) {
    state_->threads.push_back(StartThread("grpc", [&worker](const auto&) { Serve(*worker); }));
  }
}

void CacheService::RefuseCalls() { state_->stopping = true; }

void CacheService::Join() { state_->threads.clear(); }

}  // namespace lapse
