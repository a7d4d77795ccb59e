#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/clock.h"
#include "common/mutex.h"
#include "common/wakeup.h"
#include "lapse/v1/admin.pb.h"
#include "node/pubsub/broker.h"
#include "node/sentinel/topology.h"

namespace lapse {

struct Options;
struct Roster;

// Clients of sentinel-port may have given no password, so these bound what each can make it hold.
inline constexpr size_t kSentinelReplyBytes = size_t{256} << 10;
inline constexpr size_t kSentinelSubscriptionBytes = size_t{1} << 20;

// What a node tells Sentinel's clients. It goes by etcd while the node is in touch with that, and
// otherwise by its peers. It publishes each change. Thread-safe.
class Sentinel {
 public:
  // A peer that is to be asked.
  struct Peer {
    std::string address;
    std::string peer_address;
  };

  // `events` takes what it publishes.
  Sentinel(const Options& options, const Clock& clock, Broker& events);

  const std::string& cluster_name() const { return cluster_name_; }
  bool has_port() const { return has_port_; }
  absl::Duration down_after() const { return down_after_; }

  Topology topology() const;
  v1::ClusterView view() const;
  bool in_touch() const;

  // `roster` is etcd's present one until `current_until`, on the monotonic clock.
  void OnRoster(const Roster& roster, absl::Duration current_until);
  // A peer has sent its view unasked. It is taken only by a node that knows no peer to ask.
  void OnOffer(const v1::ClusterView& view);

  // Begins a round of questions, and returns whom to ask: no one while the node is in touch.
  std::vector<Peer> BeginRound(const v1::ShareViewResponse& own_answer);
  void OnAnswer(const std::string& address, const v1::ShareViewResponse& answer);

  // Asks for a planned switch. The error is the reply to SENTINEL FAILOVER.
  absl::Status RequestSwitch();
  // The replicas that may take over, the best first, once for each request. Then call EndSwitch().
  std::vector<Peer> TakeSwitch();
  void EndSwitch();
  // For the thread that calls the peers.
  Wakeup& wakeup() { return wakeup_; }

 private:
  struct Answer {
    absl::Duration received_at;
    v1::ClusterMember state;
    bool in_touch = false;
    bool leads = false;
  };

  bool IsInTouch() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return clock_.Monotonic() < current_until_;
  }
  // Null unless the member has answered within `down_after_`.
  const Answer* AnswerOf(const std::string& address) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool GoesByAnswers() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AddMember(const v1::KnownMember& known, bool by_answers, Topology& topology) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Update() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string cluster_name_;
  const std::string own_address_;
  const bool has_port_;
  const bool names_tls_ports_;
  const absl::Duration down_after_;
  const Clock& clock_;
  Broker& events_;
  Wakeup wakeup_;

  mutable Mutex mutex_;
  v1::ClusterView view_ ABSL_GUARDED_BY(mutex_);
  int64_t roster_revision_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Duration current_until_ ABSL_GUARDED_BY(mutex_) = -absl::InfiniteDuration();
  // Infinite while no peer is being asked.
  absl::Duration asking_since_ ABSL_GUARDED_BY(mutex_) = absl::InfiniteDuration();
  std::map<std::string, Answer> answers_ ABSL_GUARDED_BY(mutex_);  // By address.
  Topology topology_ ABSL_GUARDED_BY(mutex_);
  bool switching_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<Peer> successors_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lapse
