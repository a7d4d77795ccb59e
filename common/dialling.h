#pragma once

#include "absl/base/internal/sysinfo.h"

namespace lapse {

// Call it before making a gRPC channel. gRPC 1.51 takes a lock between connect() and reading errno.
// The first time that two threads wait for any one absl::Mutex, Abseil looks for the CPU's speed in
// a file that is seldom there, and the connection may fail with "No such file or directory". It
// looks only once, which takes 3 ms, and no public call is sure to make it look.
inline void PrepareToDial() { absl::base_internal::NominalCPUFrequency(); }

}  // namespace lapse
