#include "client/cli/terminal/format.h"

#include <algorithm>
#include <clocale>
#include <cstddef>
#include <cwchar>
#include <cwctype>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/text.h"

namespace lapse::cli {
namespace {

using Kind = sdk::Value::Kind;

// Unset for an array or a map.
std::optional<std::string> FormatScalar(const sdk::Value& reply) {
  if (reply.kind == Kind::kNil) return Paint(Color::kDim, "(nil)");
  if (reply.kind == Kind::kStatus) return Paint(Color::kGreen, Printable(reply.bytes));
  if (reply.kind == Kind::kError) return Paint(Color::kRed, "(error) " + Printable(reply.bytes));
  if (reply.kind == Kind::kBulk) return QuotedInFull(reply.bytes);
  if (reply.kind != Kind::kInteger) return std::nullopt;
  return Paint(Color::kCyan, absl::StrCat("(integer) ", reply.integer));
}

// The cursor is at column `indent` already, which is where each later element starts.
void AppendReply(const sdk::Value& reply, size_t indent, std::string& out) {
  if (const auto scalar = FormatScalar(reply)) return absl::StrAppend(&out, *scalar, "\n");
  if (reply.elements.empty()) out += Paint(Color::kDim, "(empty array)") + "\n";
  const int width = static_cast<int>(absl::StrCat(reply.elements.size()).size());
  size_t number = 0;
  for (const sdk::Value& element : reply.elements) {
    if (number > 0) out.append(indent, ' ');
    const std::string label = absl::StrFormat("%*d) ", width, ++number);
    out += Paint(Color::kDim, label);
    AppendReply(element, indent + label.size(), out);
  }
}

// Keeps what the locale has a glyph for.
void AppendPrintable(std::string_view text, std::string& out) {
  // For this thread alone, since gRPC's are running. Null, if it is not installed, changes nothing.
  static const auto kUsersLocale = newlocale(LC_CTYPE_MASK, "", nullptr);
  const auto usual_locale = uselocale(kUsersLocale);
  while (!text.empty()) {
    std::mbstate_t state{};
    wchar_t letter = 0;
    const size_t size = std::mbrtowc(&letter, text.data(), text.size(), &state);
    const bool shown = size <= text.size() && (std::iswprint(letter) != 0 || letter == L'\t');
    out += shown ? text.substr(0, size) : Printable(text.substr(0, 1));
    text.remove_prefix(shown ? size : 1);
  }
  uselocale(usual_locale);
}

}  // namespace

std::string PrintableLines(std::string_view text) {
  std::string out;
  for (const absl::string_view line : absl::StrSplit(absl::StripSuffix(ToAbsl(text), "\n"), '\n')) {
    AppendPrintable(ToStd(absl::StripSuffix(line, "\r")), out);
    out += '\n';
  }
  return out;
}

std::string QuotedInFull(std::string_view bytes) { return Quoted(bytes, bytes.size()); }

std::string FormatReply(const sdk::Value& reply) {
  std::string out;
  AppendReply(reply, 0, out);
  return out;
}

std::string FormatRawReply(const sdk::Value& reply) {
  if (reply.kind == Kind::kInteger) return absl::StrCat(reply.integer, "\n");
  if (reply.kind != Kind::kArray && reply.kind != Kind::kMap) return reply.bytes + "\n";
  std::string out;
  for (const sdk::Value& element : reply.elements) out += FormatRawReply(element);
  return out;
}

const char* NameOfRole(sdk::Role role) {
  if (role == sdk::Role::kPrimary) return "primary";
  return role == sdk::Role::kReplica ? "replica" : "unknown";
}

std::string FormatMillis(absl::Duration duration) {
  return absl::StrFormat("%.1f ms", absl::ToDoubleMilliseconds(duration));
}

std::string CountOf(int64_t count, const char* noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string FormatTable(const std::vector<Row>& rows, const std::vector<Color>& colors) {
  constexpr size_t kGap = 2;
  std::vector<size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], Printable(row[i]).size());
    }
  }
  std::string out;
  auto color = colors.begin();
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = Printable(row[i]);
      line += cell;
      if (i + 1 < row.size()) line.append(widths[i] + kGap - cell.size(), ' ');
    }
    out += Paint(color == colors.end() ? Color::kPlain : *color++, line) + '\n';
  }
  return out;
}

}  // namespace lapse::cli
