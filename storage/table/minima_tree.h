#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "storage/table/bucket.h"

namespace lapse {

// A row of deadlines under a wide, shallow tree of their minima.
class MinimaTree {
 public:
  MinimaTree() { Resize(1); }

  // New leaves hold kNever. Requires: those that are cut off do too.
  void Resize(size_t leaves);

  int64_t minimum() const { return levels_.back().front(); }
  int64_t leaf(size_t index) const { return levels_.front()[index]; }

  void Set(size_t index, int64_t value);
  // Like Set(), if `value` is the lower one.
  void Lower(size_t index, int64_t value);

  // The first leaf from `index` on that is below `bound`.
  std::optional<size_t> NextBelow(size_t index, int64_t bound) const;

 private:
  static constexpr size_t kFanOut = 16;

  // The leaves come first. The last level has a single node.
  std::vector<std::vector<int64_t>> levels_;
};

}  // namespace lapse
