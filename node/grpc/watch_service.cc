#include "node/grpc/watch_service.h"
#include "node/grpc/parse_cost.h"

#include <grpcpp/server_builder.h>

#include <algorithm>
#include <atomic>
#include <string>
#include <utility>

#include "common/check.h"
#include "lapse/v1/watch.grpc.pb.h"
#include "node/exec/call.h"
#include "node/exec/error_status.h"
#include "node/exec/former_primary.h"
#include "node/grpc/status.h"
#include "replication/stream/change_feed.h"

namespace lapse {
namespace {

constexpr size_t kMaxWatches = 32768;
// What gRPC and the feed keep for a call.
constexpr size_t kWatchOverheadBytes = size_t{20} << 10;
constexpr size_t kMinEventBytes = size_t{1} << 20;
constexpr size_t kMaxEventBytes = size_t{256} << 20;
// While writes come, the log is read this often, or each write would wake the thread.
constexpr absl::Duration kEventGatherTime = absl::Milliseconds(1);
constexpr absl::Duration kMaintenanceInterval = absl::Milliseconds(100);

ChangeFeed::Limits LimitsFor(const Options& options) {
  const size_t memory_bytes = options.machine_memory_bytes;
  return {.watch_bytes = std::min(memory_bytes / 10, kMaxWatches * kWatchOverheadBytes),
          .overhead_bytes = kWatchOverheadBytes,
          .event_bytes = std::clamp(memory_bytes / 64, kMinEventBytes, kMaxEventBytes)};
}

class RawService final : public v1::WatchService::AsyncService {
 public:
  // The request is checked before it is parsed, and events are encoded once for all watches.
  void RequestRawWatch(grpc::ServerContext* context, grpc::ByteBuffer* request,
                       grpc::ServerAsyncWriter<grpc::ByteBuffer>* writer,
                       grpc::CompletionQueue* queue, grpc::ServerCompletionQueue* arrivals,
                       void* tag) {
    RequestAsyncServerStreaming(0, context, request, writer, queue, arrivals, tag);
  }
};

class Watches final : public WatchService {
 public:
  Watches(Node& node, StreamThread& thread, grpc::ServerBuilder& builder)
      : node_(node),
        thread_(thread),
        feed_(node.journal(), node.applier(), node.pacing().readers(), node.clock(),
              LimitsFor(node.options())) {
    builder.RegisterService(&service_);
  }

  std::unique_ptr<StreamCall> NewCall() override { return std::make_unique<WatchCall>(*this); }

  absl::Duration Step() override {
    if (feed_.empty()) return absl::InfiniteDuration();
    const absl::Duration now = node_.clock().Monotonic();
    if (signalled_.exchange(false) || now >= read_at_ || feed_.behind()) Read(now);
    if (now >= maintain_at_) {
      maintain_at_ = now + kMaintenanceInterval;
      for (ChangeFeed::Watch* stalled : feed_.Maintain()) CallOf(stalled).Cancel();
    }
    // After reading, so that nothing goes out that was read without the lease.
    if (const absl::Status refusal = Refusal(); refusal.ok()) {
      refused_ = false;
    } else if (!std::exchange(refused_, true)) {
      feed_.FailAll(refusal);
    }
    for (ChangeFeed::Watch* ready : feed_.TakeReady()) {
      absl::StatusOr<std::string> response = feed_.TakeResponse(*ready);
      if (response.ok()) {
        CallOf(ready).Write(*std::move(response));
      } else {
        CallOf(ready).Finish(ToGrpc(response.status()));
      }
    }
    if (feed_.behind()) return absl::ZeroDuration();
    return std::min(read_at_, maintain_at_) - node_.clock().Monotonic();
  }

  void EndWatches() override {
    stopping_ = true;
    thread_.Wake();
  }

 private:
  class WatchCall final : public StreamCall, public ChangeFeed::Watch {
   public:
    explicit WatchCall(Watches& all) : StreamCall(all.thread_), all_(all) {}

    void Await(grpc::ServerCompletionQueue* arrivals, void* tag) override {
      all_.service_.RequestRawWatch(context(), &request_, writer(), queue(), arrivals, tag);
    }

   private:
    void OnBegin() override {
      v1::WatchRequest request;
      const grpc::Status parsed = ParseFewFields(request_, request);
      if (!parsed.ok()) return Finish(parsed);
      std::string response;
      const absl::Status status = all_.Add(*this, request, response);
      added_ = status.ok();
      if (!added_) return Finish(ToGrpc(status));
      Write(std::move(response));
    }
    void OnWritten() override { all_.feed_.OnSent(*this); }
    void OnEnd() override {
      if (added_) all_.feed_.Remove(*this);
    }

    Watches& all_;
    grpc::ByteBuffer request_;
    bool added_ = false;
  };

  static WatchCall& CallOf(ChangeFeed::Watch* watch) { return static_cast<WatchCall&>(*watch); }

  absl::Status Add(ChangeFeed::Watch& watch, const v1::WatchRequest& request,
                   std::string& response) {
    if (request.database() >= node_.store().databases()) return StatusOfError(kNoSuchDatabase);
    if (!node_.started()) return absl::UnavailableError("LOADING the node is loading its data");
    LAPSE_RETURN_IF_ERROR(Refusal());
    refused_ = false;
    read_at_ = -absl::InfiniteDuration();
    return feed_.Add(watch, request, response);
  }

  absl::Status Refusal() const {
    if (stopping_) return Stopping();
    return node_.admission().has_lost_lease() ? StatusOfError(kMasterDown) : absl::OkStatus();
  }

  void Read(absl::Duration now) {
    const bool may_rest = !log_grows_;
    if (may_rest) {
      listener_.Arm(WaitReason::kCommit);
      listener_.Arm(WaitReason::kPosition);
    }
    log_grows_ = feed_.Read();
    // Not every change of history is signalled.
    read_at_ = now + (may_rest && !log_grows_ ? kMaintenanceInterval : kEventGatherTime);
  }

  Node& node_;
  StreamThread& thread_;
  RawService service_;
  ChangeFeed feed_;
  absl::Duration read_at_;
  absl::Duration maintain_at_;
  bool log_grows_ = false;
  bool refused_ = false;  // Whether every watch has been failed with Refusal().
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> signalled_ = false;
  WaitSignals::Listener listener_{node_.log().signals(), [this] {
                                    signalled_ = true;
                                    thread_.Wake();
                                  }};
};

}  // namespace

size_t WatchService::Capacity(const Options& options) {
  return LimitsFor(options).watch_bytes / kWatchOverheadBytes;
}

std::unique_ptr<WatchService> WatchService::Register(Node& node, StreamThread& thread,
                                                     grpc::ServerBuilder& builder) {
  return std::make_unique<Watches>(node, thread, builder);
}

}  // namespace lapse
