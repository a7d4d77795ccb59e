#pragma once

#include <atomic>

#include "lapse/v1/watch.grpc.pb.h"
#include "node/assembly/node.h"

namespace lapse {

// Streams changes to watchers. Each has a thread, which reads the log at the watcher's pace.
class WatchService final : public v1::WatchService::Service {
 public:
  using Writer = grpc::ServerWriter<v1::WatchResponse>;

  explicit WatchService(Node& node) : node_(node) {}

  grpc::Status Watch(grpc::ServerContext* context, const v1::WatchRequest* request,
                     Writer* writer) override;

  // Tells the watchers, and any that come later, that the node is stopping.
  void EndWatches();

 private:
  absl::Status Serve(const grpc::ServerContext& context, const v1::WatchRequest& request,
                     Writer& writer);

  Node& node_;
  std::atomic<bool> stopping_ = false;
  std::atomic<int> watches_ = 0;
};

}  // namespace lapse
