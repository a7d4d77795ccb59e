#include "replication/in_sync/in_sync_set.h"

#include <algorithm>
#include <iterator>

namespace lapse {
namespace {

// It is well within a promise, so a silent replica is off the list before the lease depends on it.
constexpr absl::Duration kLongestSilence = absl::Seconds(1);
constexpr absl::Duration kLeastMaxLag = absl::Milliseconds(250);
// The last part of MaxLag() counts from when the replica is first seen to be slow. A primary
// that was itself frozen then hears from its replicas before it judges them.
constexpr absl::Duration kGrace = absl::Milliseconds(125);
// Of MaxLag(). A replica that is further behind does not join, as it would soon leave again.
constexpr double kLargestLagToJoin = 0.6;
constexpr absl::Duration kRejoinDelay = absl::Seconds(1);
constexpr absl::Duration kLeastLossWithoutReceipts = absl::Seconds(1);
// The end of the bound goes unused, for clocks that run slow and for the reply's way to the client.
constexpr int kUnusedLossShare = 8;
constexpr int kSamplesPerMaxLag = 100;

}  // namespace

void InSyncSet::Configure(absl::Duration max_loss, size_t least_replicas) {
  const MutexLock lock(mutex_);
  max_loss_ = max_loss;
  least_replicas_ = least_replicas;
  synchronous_ = max_loss == absl::ZeroDuration();
  wants_receipts_ = max_loss < kLeastLossWithoutReceipts;
  UpdateLimits();
}

void InSyncSet::Reset() {
  const MutexLock lock(mutex_);
  replicas_.clear();
  samples_.clear();
  UpdateLimits();
}

// For how long a listed replica may leave a record unreceived.
absl::Duration InSyncSet::MaxLag() const {
  return synchronous() ? kLongestSilence : std::max(max_loss_ / 2, kLeastMaxLag);
}

void InSyncSet::OnReceipt(uint64_t node_id, const v1::Receipt& receipt,
                          std::optional<absl::Duration> asked_at) {
  const MutexLock lock(mutex_);
  Replica& replica = replicas_[receipt.copy_id()];
  replica.node_id = node_id;
  replica.received = std::max(replica.received, receipt.sequence());
  if (asked_at) replica.answered_at = std::max(replica.answered_at, *asked_at);
  AddSample();
  UpdateLimits();
  // Until it is listed, the primary's death would leave the cluster waiting.
  const bool may_join = replica.state == State::kCatchingUp
                            ? replica.received >= replica.goal
                            : replica.state == State::kOut && asked_at;
  if (may_join && reviewer_ != nullptr) reviewer_->Notify();
}

absl::Duration InSyncSet::AddSample() {
  // In this order, so that later records are later than the time too.
  const absl::Duration now = clock_.Monotonic();
  const uint64_t sequence = log_.committed_sequence();
  // Leaving a sample out only makes a replica seem further behind.
  const size_t count = samples_.size();
  if (count > 0 && (samples_.back().sequence == sequence ||
                    (count > 1 && samples_.back().time - samples_[count - 2].time <
                                      MaxLag() / kSamplesPerMaxLag))) {
    samples_.pop_back();
  }
  samples_.push_back({now, sequence});
  while (samples_.front().time < now - 2 * MaxLag()) samples_.pop_front();
  for (auto& [id, replica] : replicas_) {
    const auto lacked = std::ranges::upper_bound(samples_, replica.received, {}, &Sample::sequence);
    if (lacked == samples_.begin()) continue;
    replica.complete_at = std::max(replica.complete_at, std::prev(lacked)->time);
  }
  return now;
}

std::vector<InSyncSet::Copy> InSyncSet::Review(std::span<const uint64_t> registered) {
  const MutexLock lock(mutex_);
  const absl::Duration now = AddSample();
  const auto is_registered = [&](const Replica& replica) {
    return std::ranges::find(registered, replica.node_id) != registered.end();
  };
  std::vector<Copy> wanted;
  for (auto& [id, replica] : replicas_) {
    UpdateState(replica, is_registered(replica), now);
    if (replica.state == State::kIn) wanted.push_back({replica.node_id, id});
  }
  std::erase_if(replicas_, [&](const auto& entry) {
    return entry.second.state == State::kOut && !is_registered(entry.second);
  });
  UpdateLimits();
  return wanted;
}

void InSyncSet::UpdateState(Replica& replica, bool registered, absl::Duration now) {
  const absl::Duration lag = now - replica.complete_at;
  const absl::Duration silence = now - replica.answered_at;
  const bool slow = lag > MaxLag() - kGrace || silence > kLongestSilence - kGrace;
  const bool keeps_up = registered && !slow && lag < MaxLag() * kLargestLagToJoin;
  replica.slow_since = slow ? replica.slow_since.value_or(now) : std::optional<absl::Duration>();
  replica.keeps_up_since =
      keeps_up ? replica.keeps_up_since.value_or(now) : std::optional<absl::Duration>();

  if (replica.state == State::kOut && keeps_up &&
      (!replica.was_taken_off || replica.keeps_up_since <= now - kRejoinDelay)) {
    // Replies wait for it first. Otherwise it could never have every acknowledged write under load.
    replica.state = State::kCatchingUp;
    UpdateLimits();
    replica.goal = log_.committed_sequence();
  }
  if (replica.state == State::kCatchingUp) {
    if (slow || !registered) {
      replica.state = State::kOut;
      replica.was_taken_off = true;
    } else if (replica.received >= replica.goal) {
      replica.state = State::kIn;
    }
  } else if (replica.state == State::kIn &&
             (!registered || (slow && replica.slow_since <= now - kGrace))) {
    replica.state = State::kLeaving;
  }
}

void InSyncSet::OnListed(std::span<const uint64_t> copy_ids) {
  const MutexLock lock(mutex_);
  for (auto& [id, replica] : replicas_) {
    replica.listed = std::ranges::find(copy_ids, id) != copy_ids.end();
    if (replica.listed || replica.state != State::kLeaving) continue;
    replica.state = State::kOut;
    replica.keeps_up_since.reset();
    replica.was_taken_off = true;
  }
  UpdateLimits();
}

void InSyncSet::UpdateLimits() {
  uint64_t received = UINT64_MAX;
  absl::Duration complete_at = absl::InfiniteDuration();
  size_t listed = 0;
  for (const auto& [id, replica] : replicas_) {
    if (replica.state == State::kOut) continue;
    received = std::min(received, replica.received);
    complete_at = std::min(complete_at, replica.complete_at);
    listed += replica.listed ? 1 : 0;
  }
  // Before replies are released, so that none is sent for a record that lacks a replica.
  if (!synchronous() || listed >= least_replicas_) {
    unreplicated_after_ = UINT64_MAX;
  } else if (unreplicated_after_ == UINT64_MAX) {
    unreplicated_after_ = std::min(received_sequence_.load(), log_.committed_sequence());
  }
  listed_replicas_ = listed;
  allowed_until_ns_ =
      synchronous()
          ? INT64_MIN
          : absl::ToInt64Nanoseconds(complete_at + max_loss_ - max_loss_ / kUnusedLossShare);
  received_sequence_ = received;
  log_.signals().Signal(WaitReason::kCommit);
}

std::vector<uint64_t> InSyncSet::AwaitedNodes() const {
  const MutexLock lock(mutex_);
  std::vector<uint64_t> ids;
  for (const auto& [id, replica] : replicas_) {
    if (replica.state >= State::kIn) ids.push_back(replica.node_id);
  }
  return ids;
}

std::vector<InSyncSet::Copy> InSyncSet::CompleteCopies() const {
  const MutexLock lock(mutex_);
  const uint64_t sequence = log_.committed_sequence();
  std::vector<Copy> copies;
  for (const auto& [id, replica] : replicas_) {
    if (replica.received >= sequence) copies.push_back({replica.node_id, id});
  }
  return copies;
}

}  // namespace lapse
