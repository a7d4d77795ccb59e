// `lapse lab lru`
#include <array>
#include <fstream>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/commands/actions.h"
#include "client/cli/terminal/band_picture.h"
#include "client/cli/terminal/format.h"
#include "client/cli/terminal/json.h"
#include "client/cli/terminal/progress_bar.h"
#include "client/lab/os/interrupt.h"
#include "client/lab/three_bands.h"
#include "common/check.h"
#include "common/descriptor.h"
#include "common/text.h"

namespace lapse::cli {
namespace {

constexpr std::array<lab::Sampling, 3> kSamplings = {{
    {.samples = 5, .pool = 0},
    {.samples = 5, .pool = 16},
    {.samples = 10, .pool = 16},
}};

std::string TitleOf(const lab::Sampling& sampling) {
  return absl::StrCat(sampling.samples, " samples, ",
                      sampling.pool == 0 ? "no pool" : absl::StrCat("pool of ", sampling.pool));
}

absl::StatusOr<std::vector<BandPanel>> MeasurePanels(const Arguments& arguments) {
  ProgressBar progress(kSamplings.size());
  std::vector<BandPanel> panels = {{"exact LRU", lab::ExactBands(arguments.bands)}};
  for (const lab::Sampling& sampling : kSamplings) {
    LAPSE_ASSIGN_OR_RETURN(auto bands,
                           lab::MeasureBands(arguments.lapsed, arguments.bands, sampling));
    panels.push_back({TitleOf(sampling), std::move(bands)});
    progress.Advance(1);
  }
  return panels;
}

std::string TableOf(const std::vector<BandPanel>& panels) {
  std::vector<Row> rows = {{"CACHE", "EVICTIONS", "READ FIRST", "READ LAST", "NEW"}};
  for (const BandPanel& panel : panels) {
    const auto [first, last, added] = panel.bands.CountEvictions();
    Row& row = rows.emplace_back(Row{panel.title, absl::StrCat(first + last + added)});
    for (const double share : SharesOfEvictions(panel.bands)) {
      row.push_back(absl::StrFormat("%.1f%%", share));
    }
  }
  return FormatTable(rows);
}

absl::Status WriteFile(const std::string& path, const std::string& contents) {
  std::ofstream file(path);
  if (file << contents << std::flush) return absl::OkStatus();
  return SystemError("write", path);
}

absl::Status PrintBandsJson(const Arguments& arguments) {
  LAPSE_ASSIGN_OR_RETURN(const auto panels, MeasurePanels(arguments));
  for (const BandPanel& panel : panels) {
    const auto [first, last, added] = panel.bands.CountEvictions();
    std::cout << FieldsAsJson({{"cache", panel.title},
                               {"evicted_read_first", first},
                               {"evicted_read_last", last},
                               {"evicted_new", added}});
  }
  return WriteFile(arguments.svg, DrawBandsAsSvg(panels));
}

}  // namespace

absl::Status RunLruLab(const Arguments& arguments) {
  lab::DeferInterrupts();
  if (arguments.json()) return PrintBandsJson(arguments);
  const lab::BandLoad& load = arguments.bands;
  std::cout << "A cache is full with " << load.keys << " keys. Each is read once, "
            << (load.reverse ? "newest" : "oldest") << " first,\nand then " << load.keys / 2
            << " new keys are written. Which ones does it evict?\n\n"
            << std::flush;
  LAPSE_ASSIGN_OR_RETURN(const auto panels, MeasurePanels(arguments));
  std::cout << DrawBandsAsText(panels) << '\n' << TableOf(panels) << '\n' << std::flush;
  LAPSE_RETURN_IF_ERROR(WriteFile(arguments.svg, DrawBandsAsSvg(panels)));
  std::cout << "Wrote the picture to " << Printable(arguments.svg) << ".\n";
  return absl::OkStatus();
}

}  // namespace lapse::cli
