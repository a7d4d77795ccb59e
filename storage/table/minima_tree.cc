#include "storage/table/minima_tree.h"

#include <algorithm>

namespace lapse {

void MinimaTree::Resize(size_t leaves) {
  const int64_t old_minimum = levels_.empty() ? kNever : minimum();
  size_t level = 0;
  for (size_t nodes = leaves;; nodes = (nodes + kFanOut - 1) / kFanOut) {
    if (level == levels_.size()) levels_.push_back({old_minimum});
    levels_[level++].resize(nodes, kNever);
    if (nodes == 1) break;
  }
  levels_.resize(level);
}

void MinimaTree::Set(size_t index, int64_t value) {
  for (std::vector<int64_t>& level : levels_) {
    if (level[index] == value) return;
    level[index] = value;
    index /= kFanOut;
    const size_t end = std::min(level.size(), (index + 1) * kFanOut);
    value = *std::min_element(level.begin() + index * kFanOut, level.begin() + end);
  }
}

void MinimaTree::Lower(size_t index, int64_t value) {
  for (std::vector<int64_t>& level : levels_) {
    if (level[index] <= value) return;
    level[index] = value;
    index /= kFanOut;
  }
}

std::optional<size_t> MinimaTree::NextBelow(size_t index, int64_t bound) const {
  size_t level = 0;
  while (index < levels_[level].size()) {
    if (levels_[level][index] < bound) {
      if (level == 0) return index;
      --level;
      index *= kFanOut;
    } else if (++index % kFanOut == 0) {
      ++level;
      index /= kFanOut;
    }
  }
  return std::nullopt;
}

}  // namespace lapse
