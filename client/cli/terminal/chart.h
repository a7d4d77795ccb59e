#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace lapse::cli {

struct BarChart {
  // One column each, from left to right.
  std::vector<int64_t> values;
  // The value at the top of the chart. Must be positive.
  int64_t maximum = 1;
  // For the two ends of the horizontal axis.
  std::string left_label;
  std::string right_label;
};

// Draws in ASCII. A column is blank only if its value is zero.
std::string Draw(const BarChart& chart);

}  // namespace lapse::cli
