#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "absl/status/statusor.h"
#include "common/mutex.h"
#include "lapse/v1/admin.pb.h"
#include "lapse/v1/replication.pb.h"
#include "storage/keyspace/store.h"

namespace lapse {

// Compares a replica with the node that it follows, while writes go on. That node sends digests
// ahead of its log, each true of one sequence, and the applier stops at each to compare. A second
// round names the keys of the intervals that differ. Thread-safe.
class Verifier {
 public:
  static constexpr int kMaxNamedKeys = 1000;

  // Fails if one is running.
  absl::Status Begin();
  // Empty while it runs. Afterwards another may begin.
  std::optional<absl::StatusOr<v1::VerifyResponse>> TakeResult();
  // Ends the one that runs, if any, with `reason`.
  void Fail(const absl::Status& reason);

  // For the Receiver.
  std::optional<v1::DigestRequest> TakeRequest();
  void OnDigests(const v1::Digests& digests);

  // For the Applier, which must not go past this sequence until it has called Compare().
  uint64_t next_sequence() const;
  // Compares a few digests that are of `sequence`, at which the store stands still.
  void Compare(Store& store, uint64_t sequence);

 private:
  bool running() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return begun_ && !result_; }
  void AddDifference(const v1::KeyDigest& key, v1::DifferenceKind kind)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void NameKeys(const v1::Digest& theirs, const v1::Digest& ours)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndRoundIfDone() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable Mutex mutex_;
  bool begun_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<absl::StatusOr<v1::VerifyResponse>> result_ ABSL_GUARDED_BY(mutex_);
  v1::VerifyResponse report_ ABSL_GUARDED_BY(mutex_);
  v1::DigestRequest request_ ABSL_GUARDED_BY(mutex_);
  bool request_sent_ ABSL_GUARDED_BY(mutex_) = true;
  bool all_arrived_ ABSL_GUARDED_BY(mutex_) = false;
  std::deque<v1::Digest> digests_ ABSL_GUARDED_BY(mutex_);
  v1::DigestRequest second_round_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lapse
