#include "common/text.h"

#include <charconv>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace lapse {

absl::Status WithContext(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(ToAbsl(context), ": ", status.message())};
}

std::string Quoted(std::string_view bytes, size_t max_bytes) {
  std::string text = absl::StrCat("\"", absl::CHexEscape(ToAbsl(bytes.substr(0, max_bytes))), "\"");
  if (bytes.size() > max_bytes) absl::StrAppend(&text, "... (", bytes.size(), " bytes)");
  return text;
}

std::string Printable(std::string_view text) {
  return absl::StrReplaceAll(absl::CHexEscape(ToAbsl(text)),
                             {{R"(\\)", R"(\)"}, {R"(\')", "'"}, {R"(\")", "\""}});
}

bool EqualsIgnoreCase(std::string_view a, std::string_view b) {
  return a.size() == b.size() && absl::EqualsIgnoreCase(ToAbsl(a), ToAbsl(b));
}

std::optional<int64_t> ParseInteger(std::string_view text) {
  if (text.size() > 1 && (text.starts_with('0') || text.starts_with("-0"))) return std::nullopt;
  int64_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

}  // namespace lapse
