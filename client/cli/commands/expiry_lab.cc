// `lapse lab expiry`
#include <array>
#include <iostream>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/cli/commands/actions.h"
#include "client/cli/terminal/chart.h"
#include "client/cli/terminal/format.h"
#include "client/cli/terminal/json.h"
#include "client/lab/expiry.h"
#include "client/lab/os/interrupt.h"
#include "common/check.h"

namespace lapse::cli {
namespace {

constexpr int kChartColumns = 64;

struct Mode {
  const char* name;
  const char* summary;
};

constexpr std::array<Mode, 3> kModes = {{
    {"exact", "finds each key that is due"},
    {"sampled", "samples keys, and goes on only while many of them are due"},
    {"off", "removes a key only when it is touched"},
}};

BarChart ChartOf(const lab::ExpiryCurve& curve, const lab::ExpiryLoad& load) {
  BarChart chart{.maximum = load.due_keys,
                 .left_label = "deadline",
                 .right_label = "+" + absl::FormatDuration(load.duration)};
  for (int column = 0; column < kChartColumns; ++column) {
    chart.values.push_back(curve.HeldAt(load.duration * column / (kChartColumns - 1)));
  }
  return chart;
}

absl::Status PrintExpiryJson(const Arguments& arguments) {
  const lab::ExpiryLoad& load = arguments.load;
  for (const Mode& mode : kModes) {
    LAPSE_ASSIGN_OR_RETURN(const auto curve, lab::MeasureExpiry(arguments.lapsed, mode.name, load));
    const auto cleared = curve.ClearedAt();
    std::cout << FieldsAsJson({{"mode", mode.name},
                               {"due_keys", load.due_keys},
                               {"held_at_end", curve.HeldAt(load.duration)},
                               {"all_gone_after_ms",
                                cleared.has_value() ? Scalar(absl::ToDoubleMilliseconds(*cleared))
                                                    : std::nullopt}})
              << std::flush;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RunExpiryLab(const Arguments& arguments) {
  lab::DeferInterrupts();
  if (arguments.json()) return PrintExpiryJson(arguments);
  const lab::ExpiryLoad& load = arguments.load;
  std::cout << "Due keys still held, of " << load.due_keys << " that fall due together among "
            << load.live_keys << " live ones.\nNo key is read.\n\n";

  const std::array times = {load.duration / 20, load.duration / 4, load.duration};
  std::vector<Row> summary = {{"MODE"}};
  for (const absl::Duration time : times) {
    summary.front().push_back("HELD AT +" + absl::FormatDuration(time));
  }
  summary.front().emplace_back("ALL GONE AFTER");

  for (const Mode& mode : kModes) {
    std::cout << "active-expire-mode " << mode.name << ": " << mode.summary << '\n' << std::flush;
    LAPSE_ASSIGN_OR_RETURN(const auto curve, lab::MeasureExpiry(arguments.lapsed, mode.name, load));
    std::cout << Draw(ChartOf(curve, load)) << '\n';

    Row& row = summary.emplace_back(Row{mode.name});
    for (const absl::Duration time : times) row.push_back(absl::StrCat(curve.HeldAt(time)));
    const auto cleared = curve.ClearedAt();
    row.push_back(cleared.has_value() ? FormatMillis(*cleared) : "-");
  }
  std::cout << FormatTable(summary);
  return absl::OkStatus();
}

}  // namespace lapse::cli
