#include "replication/stream/verifier.h"

#include <map>
#include <utility>

#include "replication/stream/digest.h"

namespace lapse {

absl::Status Verifier::Begin() {
  const MutexLock lock(mutex_);
  if (begun_) return absl::FailedPreconditionError("this replica is already being verified");
  begun_ = true;
  report_.Clear();
  second_round_.Clear();
  const uint64_t id = request_.id() + 1;
  request_.Clear();
  request_.set_id(id);
  request_.add_intervals()->set_last(UINT64_MAX);
  request_sent_ = all_arrived_ = false;
  return absl::OkStatus();
}

std::optional<absl::StatusOr<v1::VerifyResponse>> Verifier::TakeResult() {
  const MutexLock lock(mutex_);
  if (result_) begun_ = false;
  return std::exchange(result_, std::nullopt);
}

void Verifier::Fail(const absl::Status& reason) {
  const MutexLock lock(mutex_);
  if (running()) result_ = reason;
  digests_.clear();
}

std::optional<v1::DigestRequest> Verifier::TakeRequest() {
  const MutexLock lock(mutex_);
  if (!running() || std::exchange(request_sent_, true)) return std::nullopt;
  return request_;
}

void Verifier::OnDigests(const v1::Digests& digests) {
  const MutexLock lock(mutex_);
  if (!running() || digests.request_id() != request_.id()) return;
  digests_.insert(digests_.end(), digests.digests().begin(), digests.digests().end());
  all_arrived_ = digests.last();
  EndRoundIfDone();
}

uint64_t Verifier::next_sequence() const {
  const MutexLock lock(mutex_);
  return digests_.empty() ? UINT64_MAX : digests_.front().sequence();
}

void Verifier::Compare(Store& store, uint64_t sequence) {
  constexpr int kDigestsPerCall = 16;
  MutexLock lock(mutex_);
  for (int i = 0; i < kDigestsPerCall; ++i) {
    if (digests_.empty() || digests_.front().sequence() > sequence) return;
    const v1::Digest theirs = digests_.front();
    const HashInterval interval{theirs.hashes().first(), theirs.hashes().last()};
    if (theirs.sequence() < sequence || interval.first > interval.last) {
      result_ = absl::InternalError("a digest is out of place in the stream");
      return digests_.clear();
    }
    const uint64_t id = request_.id();
    const bool with_keys = request_.with_keys();
    lock.unlock();
    const v1::Digest ours = DigestAll(store, interval, with_keys);
    lock.lock();
    if (!running() || request_.id() != id) return;
    digests_.pop_front();
    if (with_keys) {
      NameKeys(theirs, ours);
    } else {
      report_.set_compared_keys(report_.compared_keys() + theirs.key_count());
    }
    if (!with_keys && ours.sum() != theirs.sum()) {
      report_.set_differing_intervals(report_.differing_intervals() + 1);
      const bool room = second_round_.intervals_size() < kMaxNamedKeys;
      if (room) *second_round_.add_intervals() = theirs.hashes();
      if (!room) report_.set_more_differences(true);
    }
    EndRoundIfDone();
  }
}

void Verifier::AddDifference(const v1::KeyDigest& key, v1::DifferenceKind kind) {
  if (report_.differences_size() == kMaxNamedKeys) return report_.set_more_differences(true);
  v1::Difference& difference = *report_.add_differences();
  difference.set_database(key.database());
  difference.set_key(key.key());
  difference.set_kind(kind);
}

void Verifier::NameKeys(const v1::Digest& theirs, const v1::Digest& ours) {
  std::map<std::pair<uint32_t, uint64_t>, const v1::KeyDigest*> unmatched;
  for (const v1::KeyDigest& key : ours.keys()) unmatched[{key.database(), key.key_hash()}] = &key;
  for (const v1::KeyDigest& key : theirs.keys()) {
    const auto match = unmatched.extract({key.database(), key.key_hash()});
    if (match.empty()) {
      AddDifference(key, v1::DIFFERENCE_KIND_MISSING);
    } else if (match.mapped()->value_sum() != key.value_sum()) {
      AddDifference(key, v1::DIFFERENCE_KIND_VALUE);
    } else if (match.mapped()->deadline_ms() != key.deadline_ms()) {
      AddDifference(key, v1::DIFFERENCE_KIND_DEADLINE);
    }
  }
  for (const auto& [id, key] : unmatched) AddDifference(*key, v1::DIFFERENCE_KIND_EXTRA);
}

void Verifier::EndRoundIfDone() {
  const bool enough = request_.with_keys() && report_.differences_size() == kMaxNamedKeys &&
                      report_.more_differences();
  if (!enough && (!all_arrived_ || !digests_.empty())) return;
  if (request_.with_keys() || second_round_.intervals().empty()) {
    result_ = report_;
    return digests_.clear();
  }
  second_round_.set_id(request_.id() + 1);
  second_round_.set_with_keys(true);
  request_ = second_round_;
  request_sent_ = all_arrived_ = false;
}

}  // namespace lapse
