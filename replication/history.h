#pragma once

#include <cstdint>

#include "lapse/v1/common.pb.h"
#include "lapse/v1/log.pb.h"

namespace lapse {

// Names `sequence` by the newest epoch that had begun. All zero if there is none.
v1::Position PositionIn(const v1::History& history, uint64_t sequence);

// Whether a log that ends at `position` is a prefix of a log with this history,
// supposing that the latter is long enough.
bool LiesOn(const v1::History& history, const v1::Position& position);

}  // namespace lapse
