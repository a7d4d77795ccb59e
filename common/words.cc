#include "common/words.h"

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "common/text.h"

namespace lapse {
namespace {

char Take(std::string_view& text) {
  const char first = text[0];
  text.remove_prefix(1);
  return first;
}

// Takes what follows a backslash within double quotes.
char TakeEscape(std::string_view& text) {
  const char letter = Take(text);
  if (letter == 'x' && text.size() >= 2 && absl::ascii_isxdigit(text[0]) &&
      absl::ascii_isxdigit(text[1])) {
    const char byte = absl::HexStringToBytes(ToAbsl(text.substr(0, 2)))[0];
    text.remove_prefix(2);
    return byte;
  }
  const size_t index = std::string_view("nrtba").find(letter);
  return index == std::string_view::npos ? letter : "\n\r\t\b\a"[index];
}

// Takes the rest of a word after its opening `quote`.
bool TakeQuoted(std::string_view& text, char quote, std::string& word) {
  while (!text.empty()) {
    char next = Take(text);
    if (next == quote) return text.empty() || absl::ascii_isspace(text[0]);
    if (next == '\\' && !text.empty() && (quote == '"' || text[0] == '\'')) next = TakeEscape(text);
    word += next;
  }
  return false;
}

}  // namespace

std::optional<std::vector<std::string>> SplitWords(std::string_view line) {
  std::vector<std::string> words;
  while (true) {
    line = ToStd(absl::StripLeadingAsciiWhitespace(ToAbsl(line)));
    if (line.empty()) return words;
    std::string& word = words.emplace_back();
    while (!line.empty() && !absl::ascii_isspace(line[0])) {
      const char next = Take(line);
      if (next != '"' && next != '\'') {
        word += next;
      } else if (!TakeQuoted(line, next, word)) {
        return std::nullopt;
      }
    }
  }
}

}  // namespace lapse
