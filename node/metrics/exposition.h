#pragma once

#include <string>

namespace lapse {

class Node;

inline constexpr const char* kExpositionType = "text/plain; version=0.0.4; charset=utf-8";

// In Prometheus's text format. Counts run from the start or the last CONFIG RESETSTAT, and
// histograms from the start. Its cost does not grow with the keys. Requires: no stripe is held.
std::string Exposition(Node& node);

}  // namespace lapse
