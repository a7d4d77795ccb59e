#pragma once

#include <cstddef>

namespace lapse::cli {

// A bar on standard error, if that is a terminal. It is erased when this is destroyed.
class ProgressBar {
 public:
  // Requires: `total` is positive.
  explicit ProgressBar(size_t total);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void Advance(size_t amount);

 private:
  void Draw() const;
  size_t percent() const { return done_ * 100 / total_; }

  const bool visible_;
  const size_t total_;
  size_t done_ = 0;
};

}  // namespace lapse::cli
