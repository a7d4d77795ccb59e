#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "lapse/v1/replication.pb.h"
#include "replication/stream/receiver.h"
#include "replication/stream/sender.h"
#include "tests/replication/simulation/failover/checker.h"
#include "tests/replication/simulation/failover/host.h"
#include "tests/replication/simulation/failover/network.h"

namespace lapse::simulation {

// A replication stream, whose ends do what ReplicationService and UpstreamLink do. Each end learns
// of the other only by messages, so one may outlive the other.
class PeerStream {
 public:
  // The replica dials, and sends its Hello.
  PeerStream(Run& run, Checker& checker, Network& network, Host& upstream, Host& replica);
  PeerStream(const PeerStream&) = delete;
  PeerStream& operator=(const PeerStream&) = delete;
  ~PeerStream();

  // Each is one turn of the threads at that end.
  void StepUpstream();
  void StepReplica();
  // Ends what `host` has of it. The other end learns of that no sooner than `noticed_at`.
  void CloseAt(const Host& host, absl::Duration noticed_at = {});
  // Loses what `host` has sent that is still on its way.
  void DropMessagesOf(const Host& host);
  // Both ends learn at once, and what is in flight is lost.
  void Reset();

  const Host& upstream() const { return upstream_; }
  const Host& replica() const { return replica_; }
  bool sending() const { return sender_.has_value(); }
  bool over() const { return upstream_closed_ && !receiver_; }

 private:
  void Accept(const v1::Hello& hello);
  void Refuse(const absl::Status& status);
  absl::Status Receive(const v1::FollowResponse& response);
  void CloseUpstream(absl::Duration noticed_at = {});
  void CloseReplica(absl::Duration retry, absl::Duration noticed_at = {});

  Run& run_;
  Checker& checker_;
  Host& upstream_;
  Host& replica_;
  Pipe<v1::FollowRequest> requests_;
  Pipe<v1::FollowResponse> responses_;

  std::optional<Sender> sender_;
  bool upstream_closed_ = false;
  absl::Status end_status_;

  std::optional<Receiver> receiver_;
  uint64_t elected_epoch_ = 0;
  absl::Duration probe_due_at_;  // On the replica's clock.
};

}  // namespace lapse::simulation
