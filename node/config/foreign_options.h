#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "node/config/options.h"

// The options of Redis 7 and 8 and Valkey 9 that Lapse lacks. To make one real, add its row to
// option_table.cc and delete its name from foreign_options.cc.
namespace lapse {

struct ForeignOption {
  // Judges a line's values, given the options that the node would run with.
  using Test = std::function<bool(std::span<const std::string> values, const Options&)>;

  std::string_view name;
  // Whether ignoring the line would change who gets in or what is kept. Null if it never does.
  Test matters = nullptr;
  // Why such a line is refused, and what to do.
  const char* refusal = "";
  std::string_view alias = {};
  // Whether every line counts, and not only the last.
  bool adds_up = false;
};

std::span<const ForeignOption> AllForeignOptions();

// Ignores case, and knows aliases. Null if there is no such option.
const ForeignOption* FindForeignOption(std::string_view name);

// Whether the option's values may hold a password.
bool IsSecretForeignOption(std::string_view name);

}  // namespace lapse
