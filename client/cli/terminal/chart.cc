#include "client/cli/terminal/chart.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/check.h"

namespace lapse::cli {
namespace {

constexpr int kRows = 6;
// A cell, from empty to full.
constexpr std::string_view kFills = " .:#";
constexpr int64_t kStepsPerRow = kFills.size() - 1;

}  // namespace

std::string Draw(const BarChart& chart) {
  LAPSE_CHECK(chart.maximum > 0);
  const std::string top_label = absl::StrCat(chart.maximum);
  const int margin = static_cast<int>(top_label.size()) + 2;

  std::string out;
  for (int row = kRows - 1; row >= 0; --row) {
    std::string line = absl::StrFormat("%*s |", margin, row == kRows - 1 ? top_label : "");
    for (const int64_t value : chart.values) {
      const int64_t steps = ((value * kRows * kStepsPerRow) + chart.maximum - 1) / chart.maximum;
      line += kFills[std::clamp<int64_t>(steps - (row * kStepsPerRow), 0, kStepsPerRow)];
    }
    absl::StrAppend(&out, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  const int rest = static_cast<int>(chart.values.size() - chart.left_label.size());
  absl::StrAppendFormat(&out, "%*d +%s\n", margin, 0, std::string(chart.values.size(), '-'));
  absl::StrAppendFormat(&out, "%*s  %s%*s\n", margin, "", chart.left_label, rest,
                        chart.right_label);
  return out;
}

}  // namespace lapse::cli
