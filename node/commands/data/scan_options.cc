#include "node/commands/data/scan_options.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "absl/strings/str_cat.h"

namespace lapse {

std::optional<uint64_t> CursorAt(const Call& call, size_t index) {
  const std::string_view text = call.arguments[index];
  uint64_t cursor = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), cursor);
  if (error != std::errc() || end != text.end()) return call.Refuse("ERR invalid cursor");
  return cursor;
}

std::optional<ScanOptions> ParseScanOptions(const Call& call, std::optional<ValueType> collection) {
  constexpr std::array kTypes{"string", "list", "set", "zset", "hash", "stream"};
  ScanOptions options;
  for (size_t i = collection ? 3 : 2; i < call.arguments.size(); ++i) {
    const bool has_value = i + 1 < call.arguments.size();
    if (has_value && call.Is(i, "match")) {
      options.pattern = call.arguments[++i];
    } else if (has_value && call.Is(i, "count")) {
      const std::optional<int64_t> count = call.IntegerAt(++i);
      if (!count) return std::nullopt;
      if (*count < 1) return call.Refuse(kSyntaxError);
      options.count = *count;
    } else if (has_value && !collection && call.Is(i, "type")) {
      options.type_name = call.arguments[++i];
      if (std::ranges::none_of(kTypes, [&](const char* type) { return call.Is(i, type); })) {
        return call.Refuse(absl::StrCat("ERR unknown type name '", call.Excerpt(i), "'"));
      }
    } else if (call.Is(i, "novalues")) {
      options.names_only = collection == ValueType::kHash;
      if (!options.names_only) return call.Refuse("ERR NOVALUES option can only be used in HSCAN");
    } else if (call.Is(i, "noscores")) {
      options.names_only = collection == ValueType::kSortedSet;
      if (!options.names_only) return call.Refuse("ERR NOSCORES option can only be used in ZSCAN");
    } else {
      return call.Refuse(kSyntaxError);
    }
  }
  return options;
}

}  // namespace lapse
