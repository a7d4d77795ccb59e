#include "node/grpc/health_service.h"

#include <grpcpp/server_builder.h>

#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "node/grpc/parse_cost.h"

namespace lapse {
namespace {

using grpc::health::v1::Health;
using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

constexpr absl::Duration kWatchInterval = absl::Milliseconds(200);
// They need no password.
constexpr size_t kMaxHealthWatches = 128;
// No service has a name that is this long.
constexpr size_t kMaxNameBytes = 64;

class HealthService final : public Health::WithAsyncMethod_Watch<Health::Service> {
 public:
  explicit HealthService(Node& node) : node_(node) {
    MarkMethodStreamed(
        kCheckMethod,
        new grpc::internal::StreamedUnaryHandler<grpc::ByteBuffer, HealthCheckResponse>(
            [this](auto* /*context*/, auto* call) { return CheckRaw(*call); }));
  }

  void RequestRawWatch(grpc::ServerContext* context, grpc::ByteBuffer* request,
                       grpc::ServerAsyncWriter<grpc::ByteBuffer>* writer,
                       grpc::CompletionQueue* queue, grpc::ServerCompletionQueue* arrivals,
                       void* tag) {
    RequestAsyncServerStreaming(kWatchMethod, context, request, writer, queue, arrivals, tag);
  }

  HealthCheckResponse::ServingStatus StatusOf(const std::string& service) const {
    bool serving = node_.serving() && (node_.is_replica() || node_.is_primary());
    if (service == "lapse.v1.AdminService") {
      serving = true;
    } else if (!service.empty() && service != "lapse.v1.CacheService" &&
               service != "lapse.v1.ReplicationService" && service != "lapse.v1.WatchService") {
      return HealthCheckResponse::SERVICE_UNKNOWN;
    }
    return serving ? HealthCheckResponse::SERVING : HealthCheckResponse::NOT_SERVING;
  }

 private:
  static constexpr int kCheckMethod = 0;
  static constexpr int kWatchMethod = 1;

  grpc::Status CheckRaw(
      grpc::ServerUnaryStreamer<grpc::ByteBuffer, HealthCheckResponse>& call) const {
    grpc::ByteBuffer bytes;
    call.Read(&bytes);
    HealthCheckRequest request;
    if (grpc::Status refusal = ParseFewFields(bytes, request); !refusal.ok()) return refusal;
    HealthCheckResponse response;
    response.set_status(StatusOf(request.service()));
    if (response.status() == HealthCheckResponse::SERVICE_UNKNOWN) {
      return {grpc::NOT_FOUND, "there is no such service"};
    }
    call.Write(response);
    return grpc::Status::OK;
  }

  Node& node_;
};

class HealthWatches final : public StreamMethod {
 public:
  HealthWatches(Node& node, StreamThread& thread, grpc::ServerBuilder& builder)
      : clock_(node.clock()), thread_(thread), service_(node) {
    builder.RegisterService(&service_);
  }

  std::unique_ptr<StreamCall> NewCall() override { return std::make_unique<HealthCall>(*this); }

  absl::Duration Step() override {
    if (calls_.empty()) return absl::InfiniteDuration();
    const absl::Duration now = clock_.Monotonic();
    if (now >= check_at_) {
      check_at_ = now + kWatchInterval;
      for (HealthCall* call : calls_) call->TellOfChange();
    }
    return check_at_ - now;
  }

 private:
  class HealthCall final : public StreamCall {
   public:
    explicit HealthCall(HealthWatches& all) : StreamCall(all.thread_), all_(all) {}

    void Await(grpc::ServerCompletionQueue* arrivals, void* tag) override {
      all_.service_.RequestRawWatch(context(), &request_, writer(), queue(), arrivals, tag);
    }

    void TellOfChange() {
      const HealthCheckResponse::ServingStatus status = all_.service_.StatusOf(name_);
      if (writing() || status == sent_.status()) return;
      sent_.set_status(status);
      Write(sent_.SerializeAsString());
    }

   private:
    void OnBegin() override {
      HealthCheckRequest request;
      const grpc::Status parsed = ParseFewFields(request_, request);
      if (!parsed.ok()) return Finish(parsed);
      name_ = request.service().substr(0, kMaxNameBytes);
      if (all_.calls_.size() >= kMaxHealthWatches) {
        return Finish(
            {grpc::RESOURCE_EXHAUSTED, absl::StrCat("a node takes ", kMaxHealthWatches,
                                                    " health watches: poll Check instead")});
      }
      all_.calls_.insert(this);
      TellOfChange();
    }
    void OnEnd() override { all_.calls_.erase(this); }

    HealthWatches& all_;
    grpc::ByteBuffer request_;
    std::string name_;
    HealthCheckResponse sent_;
  };

  const Clock& clock_;
  StreamThread& thread_;
  HealthService service_;
  std::set<HealthCall*> calls_;
  absl::Duration check_at_;
};

}  // namespace

std::unique_ptr<StreamMethod> RegisterHealthService(Node& node, StreamThread& thread,
                                                    grpc::ServerBuilder& builder) {
  return std::make_unique<HealthWatches>(node, thread, builder);
}

}  // namespace lapse
