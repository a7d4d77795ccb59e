#pragma once

#include <cstdint>

namespace lapse {

// One class of `client-output-buffer-limit`. A size of 0 is no limit.
struct OutputLimit {
  int64_t hard_bytes = 0;
  // It may be passed for `soft_seconds`.
  int64_t soft_bytes = 0;
  int64_t soft_seconds = 0;
};

}  // namespace lapse
