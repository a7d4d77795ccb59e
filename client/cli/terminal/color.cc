#include "client/cli/terminal/color.h"

#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "common/text.h"

namespace lapse::cli {
namespace {

bool ShowsColor(int stream) {
  const absl::string_view terminal = absl::NullSafeStringView(std::getenv("TERM"));
  return isatty(stream) == 1 && !terminal.empty() && terminal != "dumb" &&
         absl::NullSafeStringView(std::getenv("NO_COLOR")).empty();
}

}  // namespace

std::string Paint(Color color, std::string_view text, int stream) {
  static const bool kOnOutput = ShowsColor(STDOUT_FILENO);
  static const bool kOnError = ShowsColor(STDERR_FILENO);
  if (color == Color::kPlain || !(stream == STDOUT_FILENO ? kOnOutput : kOnError)) {
    return std::string(text);
  }
  return absl::StrCat("\x1b[", static_cast<int>(color), "m", ToAbsl(text), "\x1b[0m");
}

}  // namespace lapse::cli
