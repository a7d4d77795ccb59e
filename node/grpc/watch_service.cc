#include "node/grpc/watch_service.h"

#include <chrono>
#include <thread>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "node/exec/call.h"
#include "node/exec/error_status.h"
#include "node/exec/former_primary.h"
#include "node/grpc/status.h"
#include "replication/stream/change_feed.h"

namespace lapse {
namespace {

constexpr int kMaxWatches = 256;
constexpr absl::Duration kHeartbeat = absl::Milliseconds(500);
// A watcher that has caught up rests this long, or every write would wake its thread.
constexpr std::chrono::milliseconds kEventGatherTime{1};

}  // namespace

grpc::Status WatchService::Watch(grpc::ServerContext* context, const v1::WatchRequest* request,
                                 Writer* writer) {
  const absl::Status status =
      ++watches_ <= kMaxWatches
          ? Serve(*context, *request, *writer)
          : absl::ResourceExhaustedError(absl::StrCat("a node takes ", kMaxWatches, " watches"));
  --watches_;
  return ToGrpc(status);
}

absl::Status WatchService::Serve(const grpc::ServerContext& context,
                                 const v1::WatchRequest& request, Writer& writer) {
  if (request.database() >= node_.store().databases()) return StatusOfError(kNoSuchDatabase);
  if (!node_.started()) return absl::UnavailableError("LOADING the node is loading its data");
  ChangeFeed feed(node_.journal(), node_.applier(), request);
  v1::WatchResponse response;
  LAPSE_RETURN_IF_ERROR(feed.Begin(response));
  absl::Duration heartbeat_at = -absl::InfiniteDuration();
  for (bool behind = true; !stopping_;) {
    if (context.IsCancelled()) return absl::CancelledError();
    if (node_.admission().has_lost_lease()) return StatusOfError(kMasterDown);
    if (response.events_size() > 0 || node_.clock().Monotonic() >= heartbeat_at) {
      if (!writer.Write(response)) return absl::CancelledError();
      heartbeat_at = node_.clock().Monotonic() + kHeartbeat;
    }
    if (!behind) {
      std::this_thread::sleep_for(kEventGatherTime);
      feed.wakeup().Wait(heartbeat_at - node_.clock().Monotonic());
    }
    LAPSE_ASSIGN_OR_RETURN(behind, feed.Next(response));
  }
  return Stopping();
}

void WatchService::EndWatches() {
  stopping_ = true;
  node_.log().files().WakeReaders();
}

}  // namespace lapse
