#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "node/config/options.h"
#include "node/config/values.h"

// The options of Redis 7 and 8 and Valkey 9 that Lapse does not act on. To make one real, add its
// row to option_table.cc, and delete its row from foreign_options.cc or inert_options.cc.
namespace lapse {

struct ForeignOption {
  enum class Kind : uint8_t {
    kYesOrNo,
    kNumber,  // Or a size.
    kText,
    kFixed,  // A file may ask for the feature, but CONFIG shows that it is off.
    kLines,  // Every line of a file counts. They may hold passwords, so CONFIG hides them.
  };
  // Judges a line's values, given the options that the node would run with.
  using Test = std::function<bool(std::span<const std::string> values, const Options&)>;

  // Keeps what is given in Options::foreign_values, for CONFIG to show and save.
  OptionValue value() const;
  // Why CONFIG SET refuses `text`, or empty.
  std::string WhyNotSettable(const std::string& text, const Options& options) const;

  const char* name;
  Kind kind;
  const char* default_value;
  const char* alias = "";
  // Whether ignoring the line would change who gets in, what is kept or bounded, or whether
  // writes go on. Null if it never does.
  Test matters = nullptr;
  // Why such a line is refused, and what to do.
  const char* refusal = "";
};

std::span<const ForeignOption> AllForeignOptions();

// Those of which no value changes anything.
std::span<const ForeignOption> InertOptions();

// Ignores case, and knows aliases. Null if there is no such option.
const ForeignOption* FindForeignOption(std::string_view name);

// Whether the option's values may hold a password.
bool IsSecretForeignOption(std::string_view name);

}  // namespace lapse
