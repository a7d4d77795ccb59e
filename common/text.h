#pragma once

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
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

// These two are inline, since most commands with options call them.
inline bool EqualsIgnoreCase(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, absl::ascii_tolower, absl::ascii_tolower);
}

// Reads an integer as strictly as Redis: no plus sign, blank or leading zero.
inline std::optional<int64_t> ParseInteger(std::string_view text) {
  if (text.size() > 1 && (text[0] == '0' || (text[0] == '-' && text[1] == '0'))) {
    return std::nullopt;
  }
  int64_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

// The fewest digits that read back as `number`, laid out as Redis does.
std::string FormatDouble(double number);

}  // namespace lapse
