#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "absl/time/time.h"
#include "common/clock.h"
#include "lapse/v1/replication.pb.h"

namespace lapse {

inline constexpr absl::Duration kLongestPromise = absl::Seconds(3);

// A replica's promises to its primary not to stand in an election. The thread that receives the
// stream gives them, and any may read.
class Promises {
 public:
  // An earlier run of the node may have given one just before it ended.
  explicit Promises(const Clock& clock)
      : clock_(clock), until_ns_(absl::ToInt64Nanoseconds(clock.Monotonic() + kLongestPromise)) {}

  void set_lost_etcd(bool lost) { lost_etcd_ = lost; }

  // While it reaches etcd it promises only what the primary's lease there covers anyway.
  v1::Promise Give(const v1::PromiseRequest& request) {
    const int64_t longest_ns = absl::ToInt64Nanoseconds(kLongestPromise);
    v1::Promise promise;
    promise.set_asked_at_ns(request.asked_at_ns());
    promise.set_without_etcd(lost_etcd_);
    promise.set_duration_ns(promise.without_etcd()
                                ? longest_ns
                                : std::clamp<int64_t>(request.duration_ns(), 0, longest_ns));
    until_ns_ = std::max(until_ns_.load(), NowNs() + promise.duration_ns());
    given_ = true;
    return promise;
  }

  bool outstanding() const { return NowNs() < until_ns_; }
  absl::Duration until() const { return absl::Nanoseconds(until_ns_.load()); }
  // False while only an earlier run can have given one.
  bool given() const { return given_; }

 private:
  int64_t NowNs() const { return absl::ToInt64Nanoseconds(clock_.Monotonic()); }

  const Clock& clock_;
  std::atomic<int64_t> until_ns_;
  std::atomic<bool> lost_etcd_ = false;
  std::atomic<bool> given_ = false;
};

}  // namespace lapse
