#pragma once

#include <cstdint>

#include "absl/time/time.h"

namespace lapse {

// The source of time. Thread-safe.
class Clock {
 public:
  virtual ~Clock() = default;

  // The wall clock, which may jump. Only deadlines are judged by it.
  virtual int64_t UnixMicros() const = 0;
  int64_t UnixMillis() const { return UnixMicros() / 1000; }

  // Time since some fixed moment. It never jumps, so intervals use it.
  virtual absl::Duration Monotonic() const = 0;
};

const Clock& SystemClock();

}  // namespace lapse
