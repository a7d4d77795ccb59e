#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace lapse {

// A part of a command's syntax, as COMMAND DOCS gives it.
struct SyntaxPart {
  enum class Kind : uint8_t { kValue, kToken, kSequence, kChoice };

  Kind kind = Kind::kSequence;
  std::string_view word;  // Of a value or a token.
  bool optional = false;
  bool repeats = false;
  std::vector<SyntaxPart> parts;
};

// Reads the syntax in a command's row, which the parts then point into.
std::vector<SyntaxPart> ParseSyntax(std::string_view syntax);

}  // namespace lapse
