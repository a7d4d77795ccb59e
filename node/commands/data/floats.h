#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lapse {

inline constexpr std::string_view kNotAFloat = "ERR value is not a valid float";
inline constexpr std::string_view kNotFinite = "ERR increment would produce NaN or Infinity";

// As strictly as Valkey: no blank, hexadecimal or NaN, and nothing that overflows or underflows.
std::optional<double> ParseDouble(std::string_view text);
// For the end of a range, which may also be empty, meaning 0, or beyond a double's reach.
std::optional<double> ParseScoreBound(std::string_view text);
// Redis increments in long double and prints 17 decimals, which is why 0.1 + 0.2 is 0.3.
std::optional<long double> ParseLongDouble(std::string_view text);
std::string FormatLongDouble(long double number);

}  // namespace lapse
