#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "node/config/options.h"
#include "node/config/values.h"

// The one list of options, behind the file, the flags, CONFIG and help.
namespace lapse {

inline constexpr int64_t kMaxDatabases = 4096;

struct Option {
  enum class Set : uint8_t { kAtStart, kAnyTime };

  const char* name;
  Set set;
  OptionValue value;
  const char* summary;
  const char* alias = "";
  // For help, if the default is not simply the value in Options.
  const char* default_text = nullptr;
};

// Those that Lapse acts on.
std::span<const Option> AllOptions();

// With a row for each of foreign_options.h too.
std::span<const Option> OwnAndForeignOptions();

// Ignores case, and knows aliases and foreign options. Null if there is no such option.
const Option* FindOption(std::string_view name);

using OptionPairs = std::vector<std::pair<std::string, std::string>>;

// What CONFIG GET answers. It hides passwords.
OptionPairs MatchOptions(const Options& options, std::span<const std::string_view> patterns);

// What CONFIG SET does, with its error texts. After an error, discard `options`.
absl::Status ChangeOptions(const OptionPairs& changes, Options& options);

}  // namespace lapse
