#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "common/clock.h"
#include "common/mutex.h"
#include "common/wakeup.h"
#include "lapse/v1/election.pb.h"
#include "node/failover/member_removal.h"
#include "node/failover/roster.h"

namespace lapse {

// Where the Elector says what it knows, and where others leave word for it. Thread-safe.
class ElectionStatus {
 public:
  // Asks that this node be the primary, for as long as it lives.
  class Request {
   public:
    Request(ElectionStatus& election_status, v1::Wish wish);
    Request(const Request&) = delete;
    Request& operator=(const Request&) = delete;
    ~Request();

   private:
    ElectionStatus& election_status_;
    std::multiset<v1::Wish>::iterator place_;
  };

  struct News {
    absl::Duration lease_until;  // On the monotonic clock.
    std::string etcd_error;
    std::string obstacle;
    std::vector<std::string> awaited;
    bool leads_by_promises = false;
  };

  // It hears each roster that is posted, and until when that counts as etcd's present one.
  using RosterListener = std::function<void(const Roster&, absl::Duration current_until)>;

  // An empty `cluster_name` means that the node uses no etcd.
  ElectionStatus(const std::string& cluster_name, const Clock& clock, RosterListener listener);

  bool enabled() const { return enabled_; }
  // The options that may change. The node's own are behind a lock that a long command can hold up.
  void Configure(int64_t priority, absl::Duration election_wait, absl::Duration max_loss) {
    max_loss_ms_ = absl::ToInt64Milliseconds(max_loss);
    priority_ = priority;
    election_wait_s_ = absl::ToInt64Seconds(election_wait);
  }
  int64_t priority() const { return priority_; }
  absl::Duration election_wait() const { return absl::Seconds(election_wait_s_.load()); }

  v1::Failover Read() const;
  // How many the node has seen since the one that was in force when it started.
  uint64_t CountElections(v1::ElectionCause cause) const;

  // Logs what has changed.
  void Post(const Roster& roster, const News& news);
  v1::Wish wish() const;

  // Sets `etcd_warning`, and logs each text once.
  void Warn(const std::string& warning);
  MemberRemovals& removals() { return removals_; }

  // Has the Elector read etcd at once.
  void Poke();
  bool TakePoke() { return poked_.exchange(false); }
  Wakeup& wakeup() { return wakeup_; }

 private:
  void Announce(const Roster& roster) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const bool enabled_;
  const Clock& clock_;
  const RosterListener listener_;
  Wakeup wakeup_;
  MemberRemovals removals_;
  std::atomic<bool> poked_ = false;
  std::atomic<int64_t> priority_ = 0;
  std::atomic<int64_t> election_wait_s_ = 0;
  std::atomic<int64_t> max_loss_ms_ = 0;

  mutable Mutex mutex_;
  v1::Failover report_ ABSL_GUARDED_BY(mutex_);
  // Since the node was last in touch with etcd.
  std::set<std::string> logged_errors_ ABSL_GUARDED_BY(mutex_);
  std::set<std::string> logged_warnings_ ABSL_GUARDED_BY(mutex_);
  int64_t revision_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Duration lease_until_ ABSL_GUARDED_BY(mutex_) = -absl::InfiniteDuration();
  uint64_t announced_epoch_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<v1::ElectionCause, uint64_t> elections_ ABSL_GUARDED_BY(mutex_);
  std::multiset<v1::Wish> wishes_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lapse
