#pragma once

#include <algorithm>
#include <cstddef>

namespace lapse {

// By how much `bytes` pass `limit`, or 0.
constexpr size_t Excess(size_t bytes, size_t limit) { return bytes - std::min(bytes, limit); }

}  // namespace lapse
