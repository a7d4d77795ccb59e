#include "common/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace lapse {
namespace {

// Byte by byte, since for C's sake Abseil escapes the hex digits that follow an escape too.
std::string Escaped(std::string_view bytes, std::string_view also) {
  std::string text;
  for (const char& byte : bytes) {
    if (absl::ascii_isprint(byte) && also.find(byte) == std::string_view::npos) {
      text += byte;
    } else {
      text += absl::CHexEscape({&byte, 1});
    }
  }
  return text;
}

}  // namespace

absl::Status WithContext(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  absl::Status whole(status.code(), absl::StrCat(ToAbsl(context), ": ", status.message()));
  status.ForEachPayload([&](auto name, const auto& payload) { whole.SetPayload(name, payload); });
  return whole;
}

std::string Quoted(std::string_view bytes, size_t max_bytes) {
  std::string text = absl::StrCat("\"", Escaped(bytes.substr(0, max_bytes), "\"\\"), "\"");
  if (bytes.size() > max_bytes) absl::StrAppend(&text, "... (", bytes.size(), " bytes)");
  return text;
}

std::string Printable(std::string_view text) { return Escaped(text, ""); }

std::string FormatDouble(double number) {
  if (std::isnan(number)) return "nan";
  if (std::isinf(number)) return number > 0 ? "inf" : "-inf";
  if (number == std::trunc(number) && std::abs(number) <= 0x1p62) {
    return absl::StrCat(static_cast<int64_t>(number));
  }
  std::array<char, 32> buffer{};
  char* end =
      std::to_chars(buffer.begin(), buffer.end(), std::abs(number), std::chars_format::scientific)
          .ptr;
  char* letter = std::find(buffer.begin(), end, 'e');
  const std::string mantissa(buffer.begin(), letter);
  int exponent = 0;
  std::from_chars(letter + (letter[1] == '+' ? 2 : 1), end, exponent);
  std::string digits = absl::StrReplaceAll(mantissa, {{".", ""}});
  const int decimals = static_cast<int>(digits.size()) - 1 - exponent;
  if (decimals <= 0 && decimals > -8) {
    digits.append(-decimals, '0');
  } else if (decimals > 0 && (decimals < 7 || std::abs(exponent) < 4)) {
    if (exponent < 0) digits.insert(0, -exponent, '0');
    digits.insert(digits.end() - decimals, '.');
  } else {
    digits = absl::StrCat(mantissa, exponent < 0 ? "e" : "e+", exponent);
  }
  return absl::StrCat(number < 0 ? "-" : "", digits);
}

}  // namespace lapse
