#pragma once

#include <google/protobuf/duration.pb.h>

#include <algorithm>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

// Between Protobuf's times and the node's.
namespace lapse {

// 10,000 years, the most that a Duration holds. A Timestamp lies within it too.
inline constexpr int64_t kMaxProtoSeconds = 315'576'000'000;

inline google::protobuf::Duration ToProto(absl::Duration duration) {
  const timespec parts = absl::ToTimespec(std::min(duration, absl::Seconds(kMaxProtoSeconds)));
  google::protobuf::Duration proto;
  proto.set_seconds(parts.tv_sec);
  proto.set_nanos(static_cast<int32_t>(parts.tv_nsec));
  return proto;
}

// `name` is the field's, for the error. A negative one is refused.
inline absl::StatusOr<absl::Duration> DurationOf(const google::protobuf::Duration& proto,
                                                 const char* name) {
  if (proto.seconds() < 0 || proto.nanos() < 0) {
    return absl::InvalidArgumentError(std::string(name) + " is negative");
  }
  return absl::Seconds(proto.seconds()) + absl::Nanoseconds(proto.nanos());
}

// The request's `ttl` or else its `deadline`, rounded up.
template <typename Request>
absl::StatusOr<int64_t> MillisecondsOf(const Request& request) {
  constexpr int64_t kNanosPerSecond = 1'000'000'000;
  constexpr int64_t kNanosPerMs = 1'000'000;
  const bool is_ttl = request.has_ttl();
  const int64_t seconds = is_ttl ? request.ttl().seconds() : request.deadline().seconds();
  const int64_t nanos = is_ttl ? request.ttl().nanos() : request.deadline().nanos();
  if (seconds < -kMaxProtoSeconds || seconds > kMaxProtoSeconds || nanos <= -kNanosPerSecond ||
      nanos >= kNanosPerSecond) {
    return absl::InvalidArgumentError(is_ttl ? "the ttl is out of a Duration's range"
                                             : "the deadline is out of a Timestamp's range");
  }
  return seconds * 1000 + (nanos > 0 ? nanos + kNanosPerMs - 1 : nanos) / kNanosPerMs;
}

}  // namespace lapse
