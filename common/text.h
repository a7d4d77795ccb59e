#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace lapse {

// Debian's Abseil has a string_view of its own.
inline absl::string_view ToAbsl(std::string_view text) { return {text.data(), text.size()}; }
inline std::string_view ToStd(absl::string_view text) { return {text.data(), text.size()}; }

inline std::string_view MessageOf(const absl::Status& status) { return ToStd(status.message()); }

// The same error, with `context` and a colon before its message.
absl::Status WithContext(const absl::Status& status, std::string_view context);

// Any bytes as one line of ASCII in double quotes, safe for a terminal or a
// log. Past `max_bytes` they are cut, and the full size is given.
std::string Quoted(std::string_view bytes, size_t max_bytes = 64);

// A message that may quote any bytes, as one line of ASCII.
std::string Printable(std::string_view text);

bool EqualsIgnoreCase(std::string_view a, std::string_view b);

// The fewest digits that read back as `number`, laid out as Redis does.
std::string FormatDouble(double number);

// Reads an integer as strictly as Redis: no plus sign, blank or leading zero.
std::optional<int64_t> ParseInteger(std::string_view text);

}  // namespace lapse
