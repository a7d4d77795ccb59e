#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/str_split.h"
#include "common/text.h"

namespace lapse::cli {

// The reply to INFO, or with other marks one of its lines such as `keys=2,expires=1`.
struct Info {
  explicit Info(absl::string_view text, absl::string_view between = "\r\n", char after_name = ':') {
    for (const absl::string_view field : absl::StrSplit(text, between)) {
      fields.insert(std::pair<std::string, std::string>(
          absl::StrSplit(field, absl::MaxSplits(after_name, 1))));
    }
  }

  // A missing field is empty, or 0.
  std::string Text(const std::string& name) const {
    const auto found = fields.find(name);
    return found == fields.end() ? "" : found->second;
  }
  int64_t Number(const std::string& name) const { return ParseInteger(Text(name)).value_or(0); }

  std::map<std::string, std::string> fields;
};

}  // namespace lapse::cli
