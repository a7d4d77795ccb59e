// `lapse completion SHELL`
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lapse::cli {

struct Suggestion {
  std::string word;
  std::string help;
};

struct OptionSyntax {
  // With their dashes.
  std::vector<std::string> names;
  std::string help;
  bool takes_value = false;
  bool takes_file = false;
  // The values that it takes, if they are few.
  std::vector<std::string> choices;
};

// The program or one of its subcommands.
struct Place {
  // Such as "lapse lab lru".
  std::string path;
  // What may follow, besides options.
  std::vector<Suggestion> words;
  // They count in the places below this one too.
  std::vector<OptionSyntax> options;
};

// Requires: `shell` is bash, zsh or fish, and each place comes before those below it.
std::string CompletionScript(std::string_view shell, const std::vector<Place>& places);

}  // namespace lapse::cli
