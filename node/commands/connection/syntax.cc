#include "node/commands/connection/syntax.h"

#include <algorithm>
#include <utility>

namespace lapse {
namespace {

using PartKind = SyntaxPart::Kind;

// Splits at the separators that stand outside brackets.
std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i <= text.size(); ++i) {
    if (i == text.size() || (depth == 0 && text[i] == separator)) {
      if (i > start) pieces.push_back(text.substr(start, i - start));
      start = i + 1;
    } else {
      depth += (text[i] == '[') - (text[i] == ']');
    }
  }
  return pieces;
}

bool IsToken(std::string_view word) {
  return std::ranges::none_of(word, [](char letter) { return letter >= 'a' && letter <= 'z'; });
}

SyntaxPart Parse(std::string_view text, bool in_brackets);

SyntaxPart ParseWord(std::string_view word) {
  const bool repeats = word.ends_with("...");
  if (repeats) word.remove_suffix(3);
  SyntaxPart part{.kind = IsToken(word) ? PartKind::kToken : PartKind::kValue, .word = word};
  if (word.starts_with('[')) {
    part = Parse(word.substr(1, word.size() - 2), true);
    part.optional = true;
  }
  part.repeats = part.repeats || repeats;
  return part;
}

// In "key LEFT|RIGHT count" a bar parts two words, and in "[EX s|PX ms]" two whole phrases.
bool BarsPartPhrases(const std::vector<std::string_view>& words, bool in_brackets) {
  return std::ranges::any_of(words, [&](std::string_view word) {
    const std::vector<std::string_view> choices = Split(word, '|');
    if (choices.size() < 2) return false;
    return words.size() == 1 || (in_brackets && word.data() == words[0].data()) ||
           !IsToken(choices[0]) || choices[0].ends_with(']');
  });
}

// In "field value..." and "score member..." it is the pair that repeats.
void JoinRepeatedPair(std::vector<SyntaxPart>& parts) {
  if (parts.size() < 2 || !parts.back().repeats) return;
  SyntaxPart& first = parts[parts.size() - 2];
  SyntaxPart& second = parts.back();
  if (first.kind != PartKind::kValue || (second.word != "value" && first.word != "score")) return;
  second.repeats = false;
  first = {.repeats = true, .parts = {first, second}};
  parts.pop_back();
}

SyntaxPart Parse(std::string_view text, bool in_brackets) {
  std::vector<std::string_view> words = Split(text, ' ');
  const bool is_choice = BarsPartPhrases(words, in_brackets);
  if (!is_choice && words.size() == 1) return ParseWord(words[0]);
  SyntaxPart whole{.kind = is_choice ? PartKind::kChoice : PartKind::kSequence};
  if (is_choice) words = Split(text, '|');
  for (const std::string_view piece : words) whole.parts.push_back(Parse(piece, false));
  if (!is_choice) JoinRepeatedPair(whole.parts);
  return whole;
}

}  // namespace

std::vector<SyntaxPart> ParseSyntax(std::string_view syntax) {
  SyntaxPart whole = Parse(syntax, false);
  if (whole.kind != PartKind::kSequence || whole.optional || whole.repeats) return {whole};
  return std::move(whole.parts);
}

}  // namespace lapse
