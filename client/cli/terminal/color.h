#pragma once

#include <unistd.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace lapse::cli {

// The values are the terminal's own codes.
enum class Color : uint8_t {
  kPlain = 0,
  kBold = 1,
  kDim = 2,
  kRed = 31,
  kGreen = 32,
  kYellow = 33,
  kCyan = 36,
};

// `text` in `color` if `stream`, which is standard output or error, is a terminal that shows
// colour and NO_COLOR is not set. Otherwise `text` as it is.
std::string Paint(Color color, std::string_view text, int stream = STDOUT_FILENO);

}  // namespace lapse::cli
