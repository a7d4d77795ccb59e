#pragma once

#include <string_view>

namespace lapse {

// Redis's patterns: *, ?, [a-c], [^a] and \x. It takes no more steps than the
// product of the two lengths, however many stars there are.
bool GlobMatches(std::string_view pattern, std::string_view text);

// Takes what stands for one byte from `pattern`, and says whether `byte` fits it.
// Requires: `pattern` is not empty, and does not begin with a star.
bool TakeGlobItem(std::string_view& pattern, char byte);

}  // namespace lapse
