#include "node/grpc/replication_service.h"

#include <spdlog/spdlog.h>

#include <chrono>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "common/address.h"
#include "common/check.h"
#include "node/core/threads.h"
#include "node/grpc/status.h"

namespace lapse {
namespace {

constexpr size_t kMaxReplicas = 128;
// After a short message the sender waits this long, so that the next carries more.
constexpr absl::Duration kGatherTime = absl::Microseconds(500);
constexpr size_t kShortMessageBytes = size_t{64} << 10;

// From a peer such as ipv4:10.0.0.1:5000 or ipv6:%5B::1%5D:5000.
std::string HostOf(const std::string& peer) {
  const size_t first = peer.find(':') + 1;
  return absl::StrReplaceAll(peer.substr(first, peer.rfind(':') - first),
                             {{"%5B", ""}, {"%5D", ""}, {"[", ""}, {"]", ""}});
}

absl::Status HungUp() { return absl::CancelledError("the connection closed"); }

}  // namespace

grpc::Status ReplicationService::Follow(grpc::ServerContext* context, Stream* stream) {
  if (!node_.started()) return {grpc::UNAVAILABLE, "that node is loading"};
  Follower follower{*context,
                    Sender(node_.journal(), node_.applier(), node_.deadline_clock(), node_.id())};
  MutexLock lock(mutex_);
  if (draining_) return ToGrpc(Stopping());
  if (followers_.size() == kMaxReplicas) {
    return {grpc::RESOURCE_EXHAUSTED, absl::StrCat("a node takes ", kMaxReplicas, " replicas")};
  }
  followers_.push_back(&follower);
  lock.unlock();

  const absl::Status status = Serve(follower, *stream);

  lock.lock();
  followers_.remove(&follower);
  follower_left_.notify_all();
  return ToGrpc(status);
}

absl::Status ReplicationService::Serve(Follower& follower, Stream& stream) {
  v1::FollowRequest request;
  if (!stream.Read(&request) || !request.has_hello()) {
    return absl::InvalidArgumentError("the stream must begin with a Hello");
  }
  const v1::Hello hello = request.hello();
  const std::string link_host = HostOf(follower.context.peer());
  const std::string host = hello.announced_host().empty() ? link_host : hello.announced_host();
  if (!hello.announced_host().empty() && !IsHost(host)) {
    return absl::InvalidArgumentError("announced_host is not a host name or address");
  }
  Sender& sender = follower.sender;
  absl::StatusOr<v1::FollowResponse> begun = sender.Begin(hello);
  if (!begun.ok()) {
    stream.Write(sender.ChainResponse());
    return begun.status();
  }
  v1::FollowResponse& first = *begun;
  const Options options = node_.options();
  if (!options.announced_host.empty() || options.announced_grpc_port != 0) {
    // With no host, the replica fills in the one that it dialled.
    first.set_announced_address(JoinHostPort(options.announced_host, options.public_grpc_port()));
  }
  const bool full_sync = first.start().full_sync();
  node_.counters().Add(full_sync ? Counter::kFullSyncs : Counter::kResumes);
  if (full_sync && hello.has_received()) node_.counters().Add(Counter::kRefusedResumes);

  const std::string name = JoinHostPort(host, hello.grpc_port());
  spdlog::info("Replica {} {} at sequence {}", name, full_sync ? "takes a full sync" : "resumes",
               first.start().sequence());
  const std::string link_address = JoinHostPort(link_host, hello.listening_grpc_port());
  node_.links().AddReplica(
      {host, hello.resp_port(), hello.grpc_port(), link_address, hello.node_id()}, sender);
  std::atomic<bool> hung_up = false;
  // Cancelling would lose the status, so it is the next probe that lets this thread stop.
  const std::jthread reader = StartThread("probes", [&](const std::stop_token& stop) {
    while (!stop.stop_requested() && stream.Read(&request)) {
      if (request.has_probe()) sender.OnProbe(request.probe());
      if (request.has_receipt()) sender.OnReceipt(request.receipt());
    }
    hung_up = true;
    sender.wakeup().Notify();
  });
  absl::Status status = stream.Write(first) ? Send(sender, stream, hung_up) : HungUp();
  node_.links().RemoveReplica(sender);
  spdlog::log(draining_ ? spdlog::level::info : spdlog::level::warn, "Replica {} is gone: {}", name,
              MessageOf(status));
  return status;
}

absl::Status ReplicationService::Send(Sender& sender, Stream& stream,
                                      const std::atomic<bool>& hung_up) {
  v1::FollowResponse response;
  while (!hung_up) {
    const bool last_call = draining_;
    LAPSE_ASSIGN_OR_RETURN(const bool filled, sender.Next(response));
    if (!filled) {
      if (last_call && !sender.AwaitsReceipt()) return Stopping();
      sender.wakeup().Wait(absl::InfiniteDuration());
      continue;
    }
    if (!stream.Write(response)) break;
    const bool is_short = !response.log().empty() && response.log().size() < kShortMessageBytes;
    const bool is_awaited =
        response.has_echo() || response.confirm_sequence() != 0 || node_.in_sync().synchronous();
    if (is_short && !is_awaited) {
      sender.hurry().Wait(kGatherTime);
    }
  }
  return HungUp();
}

void ReplicationService::DropSilentReplicas() {
  const absl::Duration timeout = absl::Seconds(node_.options().replication_timeout_s);
  const MutexLock lock(mutex_);
  for (Follower* follower : followers_) {
    const bool silent = follower->sender.silence() > timeout;
    if (!silent && follower->sender.stall() <= timeout) continue;
    if (std::exchange(follower->timed_out, true)) continue;
    spdlog::warn("Dropping a replica at {}: {} for longer than repl-timeout",
                 HostOf(follower->context.peer()), silent ? "silent" : "its full sync has stalled");
    follower->context.TryCancel();
  }
}

void ReplicationService::Drain(absl::Duration patience) {
  MutexLock lock(mutex_);
  draining_ = true;
  for (Follower* follower : followers_) follower->sender.wakeup().Notify();
  follower_left_.wait_for(lock, absl::ToChronoMilliseconds(patience),
                          [this]()
                              ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return followers_.empty(); });
}

}  // namespace lapse
