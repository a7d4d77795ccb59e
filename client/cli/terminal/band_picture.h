// Draws the three-band test. Keys run in rows from the least recently used, and each cell shows
// one of them, picked at even steps.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "client/lab/three_bands.h"

namespace lapse::cli {

struct BandPanel {
  std::string title;
  lab::Bands bands;
};

// The percentage of all evictions that each band bore.
std::array<double, 3> SharesOfEvictions(const lab::Bands& bands);

// Both put two panels side by side. A title must need no escaping in XML.
std::string DrawBandsAsText(const std::vector<BandPanel>& panels);
std::string DrawBandsAsSvg(const std::vector<BandPanel>& panels);

}  // namespace lapse::cli
