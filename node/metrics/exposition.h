#pragma once

#include <string>

#include "node/metrics/reading.h"

namespace lapse {

inline constexpr const char* kExpositionType = "text/plain; version=0.0.4; charset=utf-8";

// In Prometheus's text format.
std::string Exposition(const Reading& reading);

}  // namespace lapse
