#include "common/glob.h"

#include <algorithm>
#include <cstddef>

namespace lapse {
namespace {

// Takes a class from `pattern`, which begins just after its bracket. The end of
// the pattern closes it too.
bool TakeClass(std::string_view& pattern, unsigned char byte) {
  const bool negated = pattern.starts_with('^');
  if (negated) pattern.remove_prefix(1);
  bool found = false;
  while (!pattern.empty() && pattern[0] != ']') {
    unsigned char first = pattern[0];
    unsigned char last = first;
    size_t length = 1;
    if (first == '\\' && pattern.size() >= 2) {
      first = last = pattern[1];
      length = 2;
    } else if (pattern.size() >= 3 && pattern[1] == '-') {
      last = pattern[2];
      length = 3;
    }
    found = found || (std::min(first, last) <= byte && byte <= std::max(first, last));
    pattern.remove_prefix(length);
  }
  if (!pattern.empty()) pattern.remove_prefix(1);
  return found != negated;
}

}  // namespace

bool TakeGlobItem(std::string_view& pattern, char byte) {
  char wanted = pattern[0];
  pattern.remove_prefix(1);
  if (wanted == '?') return true;
  if (wanted == '[') return TakeClass(pattern, byte);
  if (wanted == '\\' && !pattern.empty()) {
    wanted = pattern[0];
    pattern.remove_prefix(1);
  }
  return wanted == byte;
}

bool GlobMatches(std::string_view pattern, std::string_view text) {
  // Only the last star ever needs to take more: it can stand in for any before it.
  bool starred = false;
  std::string_view pattern_after_star;
  std::string_view text_after_star;
  while (!text.empty()) {
    if (pattern.starts_with('*')) {
      pattern.remove_prefix(1);
      if (pattern.empty()) return true;
      starred = true;
      pattern_after_star = pattern;
      text_after_star = text;
    } else if (!pattern.empty() && TakeGlobItem(pattern, text[0])) {
      text.remove_prefix(1);
    } else if (starred) {
      text_after_star.remove_prefix(1);
      pattern = pattern_after_star;
      text = text_after_star;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*') == std::string_view::npos;
}

}  // namespace lapse
