#pragma once

#include <atomic>
#include <condition_variable>
#include <list>

#include "absl/time/time.h"
#include "common/mutex.h"
#include "lapse/v1/replication.grpc.pb.h"
#include "node/assembly/node.h"
#include "replication/stream/sender.h"

namespace lapse {

// Streams the log to replicas. Each has a thread that sends and one that reads its probes.
class ReplicationService final : public v1::ReplicationService::Service {
 public:
  using Stream = grpc::ServerReaderWriter<v1::FollowResponse, v1::FollowRequest>;

  explicit ReplicationService(Node& node) : node_(node) {}

  grpc::Status Follow(grpc::ServerContext* context, Stream* stream) override;

  // Cancels the streams that have been silent, or whose full sync has stalled, for repl-timeout.
  void DropSilentReplicas();
  // Ends each stream once its replica has the whole log, and waits up to `patience` for that.
  void Drain(absl::Duration patience);

 private:
  struct Follower {
    grpc::ServerContext& context;
    Sender sender;
    bool timed_out = false;
  };

  absl::Status Serve(Follower& follower, Stream& stream);
  absl::Status Send(Sender& sender, Stream& stream, const std::atomic<bool>& hung_up);

  Node& node_;
  std::atomic<bool> draining_ = false;
  Mutex mutex_;
  std::condition_variable follower_left_;
  std::list<Follower*> followers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lapse
