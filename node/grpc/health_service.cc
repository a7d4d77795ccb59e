#include "node/grpc/health_service.h"

#include <atomic>
#include <chrono>
#include <string>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "grpc/health/v1/health.grpc.pb.h"

namespace lapse {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

constexpr std::chrono::milliseconds kWatchInterval{200};
// Each holds a thread.
constexpr int kMaxHealthWatches = 128;

class HealthService final : public grpc::health::v1::Health::Service {
 public:
  explicit HealthService(Node& node) : node_(node) {}

  grpc::Status Check(grpc::ServerContext* /*context*/, const HealthCheckRequest* request,
                     HealthCheckResponse* response) override {
    response->set_status(StatusOf(request->service()));
    if (response->status() != HealthCheckResponse::SERVICE_UNKNOWN) return grpc::Status::OK;
    return {grpc::NOT_FOUND, "there is no such service"};
  }

  grpc::Status Watch(grpc::ServerContext* context, const HealthCheckRequest* request,
                     grpc::ServerWriter<HealthCheckResponse>* writer) override {
    const absl::Cleanup leave = [this] { --watches_; };
    if (++watches_ > kMaxHealthWatches) {
      return {grpc::RESOURCE_EXHAUSTED, absl::StrCat("a node takes ", kMaxHealthWatches,
                                                     " health watches: poll Check instead")};
    }
    for (HealthCheckResponse sent; !context->IsCancelled();
         std::this_thread::sleep_for(kWatchInterval)) {
      const HealthCheckResponse::ServingStatus status = StatusOf(request->service());
      if (status == sent.status()) continue;
      sent.set_status(status);
      if (!writer->Write(sent)) break;
    }
    return grpc::Status::CANCELLED;
  }

 private:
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

  Node& node_;
  std::atomic<int> watches_ = 0;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeHealthService(Node& node) {
  return std::make_unique<HealthService>(node);
}

}  // namespace lapse
