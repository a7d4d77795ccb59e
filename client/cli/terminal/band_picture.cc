#include "client/cli/terminal/band_picture.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/terminal/format.h"

namespace lapse::cli {
namespace {

using lab::KeyOutcome;

struct CellStyle {
  const char* name;
  char symbol;
  const char* colour;
};

// In the order of KeyOutcome. The colours differ in lightness too, for the colour-blind.
constexpr std::array<CellStyle, 3> kCellStyles = {{
    {"evicted", '.', "#dde1e6"},
    {"kept", '#', "#24598f"},
    {"newly added", '+', "#e9a23b"},
}};

constexpr std::array<const char*, 3> kBandNames = {"read first", "read last", "new"};
constexpr int kPanelsAcross = 2;

struct Grid {
  KeyOutcome At(const lab::Bands& bands, int row, int column) const {
    const size_t cell = (row * columns) + column;
    return bands.outcomes[cell * bands.outcomes.size() / (rows * columns)];
  }

  int columns;
  int rows;  // A multiple of three, so that no row lies in two bands.
};

constexpr Grid kTextGrid = {.columns = 32, .rows = 9};
constexpr Grid kSvgGrid = {.columns = 100, .rows = 60};

// In pixels.
constexpr int kCell = 3;
constexpr int kMargin = 20;
constexpr int kLabelWidth = 76;
constexpr int kTitleHeight = 24;
constexpr int kLegendHeight = 34;
constexpr int kBandHeight = kSvgGrid.rows / 3 * kCell;
constexpr int kPanelWidth = (kSvgGrid.columns * kCell) + kLabelWidth + kMargin;
constexpr int kPanelHeight = kTitleHeight + (3 * kBandHeight) + kMargin;

const CellStyle& CellStyleOf(KeyOutcome outcome) {
  return kCellStyles[static_cast<size_t>(outcome)];
}

std::string TextRow(const lab::Bands& bands, int row) {
  std::string text;
  for (int column = 0; column < kTextGrid.columns; ++column) {
    text += CellStyleOf(kTextGrid.At(bands, row, column)).symbol;
  }
  return text;
}

std::string Rectangle(int x, int y, int width, int height, const char* colour) {
  return absl::StrFormat(R"(<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>%c)", x, y, width,
                         height, colour, '\n');
}

std::string Text(int x, int y, const std::string& text, bool bold = false) {
  return absl::StrFormat(R"(<text x="%d" y="%d"%s>%s</text>%c)", x, y,
                         bold ? R"( font-weight="bold")" : "", text, '\n');
}

// One stroke for each run of evicted cells, in units of cells, which keeps the file small.
std::string EvictedRuns(const lab::Bands& bands) {
  std::string path;
  for (int row = 0; row < kSvgGrid.rows; ++row) {
    absl::StrAppend(&path, "M0 ", row, ".5");
    int pen = 0;
    for (int column = 0; column < kSvgGrid.columns; ++column) {
      const int start = column;
      while (column < kSvgGrid.columns && kSvgGrid.At(bands, row, column) == KeyOutcome::kEvicted) {
        ++column;
      }
      if (column == start) continue;
      absl::StrAppend(&path, "m", start - pen, " 0h", column - start);
      pen = column;
    }
  }
  return path;
}

std::string SvgPanel(const BandPanel& panel, int x, int y) {
  constexpr int kWidth = kSvgGrid.columns * kCell;
  const std::array<double, 3> shares = SharesOfEvictions(panel.bands);
  std::string svg = Text(x, y + 15, panel.title, /*bold=*/true);
  y += kTitleHeight;
  for (int band = 0; band < 3; ++band) {
    const int top = y + (band * kBandHeight);
    const KeyOutcome held = band < 2 ? KeyOutcome::kKept : KeyOutcome::kAdded;
    svg += Rectangle(x, top, kWidth, kBandHeight, CellStyleOf(held).colour);
    svg += Text(x + kWidth + 8, top + 26, kBandNames[band]);
    svg += Text(x + kWidth + 8, top + 43, absl::StrFormat("%.1f%%", shares[band]), /*bold=*/true);
  }
  absl::StrAppend(&svg, "<path transform=\"translate(", x, " ", y, ") scale(", kCell,
                  ")\" fill=\"none\" stroke=\"", CellStyleOf(KeyOutcome::kEvicted).colour,
                  "\" d=\"", EvictedRuns(panel.bands), "\"/>\n");
  return svg;
}

std::string SvgLegend() {
  constexpr int kSwatch = 14;
  constexpr int kBaseline = kMargin + 12;
  std::string svg;
  int x = kMargin;
  for (const CellStyle& style : kCellStyles) {
    svg += Rectangle(x, kMargin, kSwatch, kSwatch, style.colour);
    svg += Text(x + kSwatch + 6, kBaseline, style.name);
    x += 96;
  }
  return svg + Text(kMargin + kPanelWidth, kBaseline, "Beside each band: its share of evictions");
}

}  // namespace

std::array<double, 3> SharesOfEvictions(const lab::Bands& bands) {
  const auto [first, last, added] = bands.CountEvictions();
  const double percent = static_cast<double>(std::max<int64_t>(1, first + last + added)) / 100;
  return {first / percent, last / percent, added / percent};
}

std::string DrawBandsAsText(const std::vector<BandPanel>& panels) {
  constexpr int kBandRows = kTextGrid.rows / 3;
  std::string text;
  for (size_t first = 0; first < panels.size(); first += kPanelsAcross) {
    std::vector<Row> rows(1 + kTextGrid.rows, Row{""});
    for (int band = 0; band < 3; ++band) rows[1 + (band * kBandRows)] = {kBandNames[band]};
    for (size_t i = first; i < std::min(first + kPanelsAcross, panels.size()); ++i) {
      rows[0].push_back(panels[i].title);
      for (int row = 0; row < kTextGrid.rows; ++row) {
        rows[1 + row].push_back(TextRow(panels[i].bands, row));
      }
    }
    text += FormatTable(rows) + "\n";
  }
  for (const CellStyle& style : kCellStyles) {
    absl::StrAppendFormat(&text, "  %c %s", style.symbol, style.name);
  }
  return text + "\n";
}

std::string DrawBandsAsSvg(const std::vector<BandPanel>& panels) {
  const int count = static_cast<int>(panels.size());
  const int top = kMargin + kLegendHeight;
  const int width = kMargin + (kPanelsAcross * kPanelWidth);
  const int height = top + ((count + kPanelsAcross - 1) / kPanelsAcross * kPanelHeight);
  std::string svg = absl::StrFormat(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="%1$d" height="%2$d" viewBox="0 0 %1$d %2$d")"
      R"( font-family="sans-serif" font-size="13" fill="#1f2328" shape-rendering="crispEdges">)"
      "\n<title>Which keys exact and sampled LRU evict</title>\n",
      width, height);
  // With a ground of its own, it reads the same on a light page and a dark one.
  svg += Rectangle(0, 0, width, height, "#ffffff");
  svg += SvgLegend();
  for (int i = 0; i < count; ++i) {
    svg += SvgPanel(panels[i], kMargin + (i % kPanelsAcross * kPanelWidth),
                    top + (i / kPanelsAcross * kPanelHeight));
  }
  return svg + "</svg>\n";
}

}  // namespace lapse::cli
