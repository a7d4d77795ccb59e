#include "node/commands/data/floats.h"

#include <cerrno>
#include <cmath>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "common/text.h"

namespace lapse {
namespace {

template <typename Float>
std::optional<Float> Parse(std::string_view text, Float (*convert)(const char*, char**),
                           bool saturates = false) {
  constexpr size_t kMaxBytes = size_t{5} << 10;
  if (text.empty() || text.size() >= kMaxBytes || absl::ascii_isspace(text[0])) return std::nullopt;
  const std::string terminated(text);
  char* end = nullptr;
  errno = 0;
  const Float number = convert(terminated.c_str(), &end);
  const bool out_of_range = !saturates && errno == ERANGE && (std::isinf(number) || number == 0);
  if (end != terminated.c_str() + terminated.size() || out_of_range || std::isnan(number)) {
    return std::nullopt;
  }
  return number;
}

std::optional<double> ParseDecimal(std::string_view text, bool saturates) {
  // Most scores are whole, and this is several times quicker.
  if (const std::optional<int64_t> whole = ParseInteger(text)) return static_cast<double>(*whole);
  if (text.find_first_of("xX") != std::string_view::npos) return std::nullopt;
  return Parse(text, std::strtod, saturates);
}

}  // namespace

std::optional<double> ParseDouble(std::string_view text) { return ParseDecimal(text, false); }

std::optional<double> ParseScoreBound(std::string_view text) {
  return text.empty() ? 0 : ParseDecimal(text, true);
}

std::optional<long double> ParseLongDouble(std::string_view text) {
  return Parse(text, std::strtold);
}

std::string FormatLongDouble(long double number) {
  std::string text = absl::StrFormat("%.17Lf", number);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text == "-0" ? "0" : text;
}

}  // namespace lapse
