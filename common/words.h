#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lapse {

// Splits a config line or an inline command at blanks, with Redis's quoting.
// Empty if a quote is left open, or is followed by anything but a blank.
std::optional<std::vector<std::string>> SplitWords(std::string_view line);

}  // namespace lapse
