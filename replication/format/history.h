#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "lapse/v1/common.pb.h"
#include "lapse/v1/log.pb.h"

namespace lapse {

// Names `sequence` by the newest epoch that had begun. All zero if there is none.
v1::Position PositionIn(const v1::History& history, uint64_t sequence);

// Names it by the epoch that wrote that record, or else by the first.
v1::Position AuthorIn(const v1::History& history, uint64_t sequence);

bool HasEpoch(const v1::History& history, uint64_t id);

// As clients pass a position around: "3-9f2c0a417be05d68-1042".
std::string FormatToken(const v1::Position& position);
std::optional<v1::Position> ParseToken(std::string_view text);

// Whether a log that ends at `position` is a prefix of a log with this history,
// supposing that the latter is long enough.
bool LiesOn(const v1::History& history, const v1::Position& position);

// The most records in which two logs with these histories can agree. UINT64_MAX if they are one.
uint64_t SharedRecords(const v1::History& one, const v1::History& other);

}  // namespace lapse
