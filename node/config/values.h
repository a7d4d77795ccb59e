#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_join.h"
#include "common/text.h"
#include "node/config/options.h"

// The kinds of value that options have.
namespace lapse {

struct OptionValue {
  // An error gives the reason alone, in Redis's words where it has them.
  std::function<absl::Status(std::string_view text, Options&)> parse;
  std::function<std::string(const Options&)> format;
  // For help: what may be given.
  std::string syntax;
  // Whether it is several words, which `parse` gets with blanks between them.
  bool is_list = false;
  // Whether a line or flag adds to the earlier ones. An empty one clears them.
  bool adds_up = false;
  // A file or flag that gives more gets this and a warning, not an error.
  std::optional<int64_t> cap_at_start;
  // Set if no message or reply may show the value.
  Secret Options::* secret = nullptr;
};

absl::StatusOr<int64_t> ReadInteger(std::string_view text);
absl::StatusOr<int64_t> ReadBytes(std::string_view text);
absl::StatusOr<bool> ReadBoolean(std::string_view text);

OptionValue IntegerValue(int64_t Options::* field, int64_t min, int64_t max);
// As IntegerValue, but as in Redis any from 0 to INT32_MAX becomes the nearest in range.
OptionValue ClampedValue(int64_t Options::* field, int64_t min, int64_t max);
// As IntegerValue, for an option whose `max` older versions of Redis lack.
OptionValue CappedValue(int64_t Options::* field, int64_t min, int64_t max);
OptionValue BytesValue(int64_t Options::* field, int64_t min, int64_t max);
// One whose default follows from other options. `in_force` gives the value either way.
OptionValue BytesValue(std::optional<int64_t> Options::* field,
                       int64_t (Options::*in_force)() const, int64_t min = 0,
                       int64_t max = INT64_MAX);
OptionValue BooleanValue(bool Options::* field);
// One whose default follows from other options. `in_force` gives the value either way.
OptionValue BooleanValue(std::optional<bool> Options::* field, bool (Options::*in_force)() const);
OptionValue PathValue(std::string Options::* field, const char* syntax = "PATH");
OptionValue HostValue(std::string Options::* field);
OptionValue SecretValue(Secret Options::* field);
OptionValue SecretFileValue(Secret Options::* field);
OptionValue BindValue();
OptionValue HttpPortValue();
OptionValue PrimaryValue();
OptionValue EtcdEndpointsValue();
OptionValue ClusterNameValue();
OptionValue TextValue(std::string Options::* field, const char* syntax);
OptionValue SaveRulesValue();
OptionValue FileModeValue(int64_t Options::* field);
OptionValue OutputLimitsValue();
OptionValue ClientMemoryValue();

template <typename Enum>
OptionValue ChoiceValue(Enum Options::* field,
                        const std::vector<std::pair<const char*, Enum>>& choices) {
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const auto& choice : choices) names.emplace_back(choice.first);
  return {[=](std::string_view text, Options& options) {
            for (const auto& [name, value] : choices) {
              if (!EqualsIgnoreCase(text, name)) continue;
              options.*field = value;
              return absl::OkStatus();
            }
            return absl::InvalidArgumentError("argument(s) must be one of the following: " +
                                              absl::StrJoin(names, ", "));
          },
          [=](const Options& options) -> std::string {
            for (const auto& [name, value] : choices) {
              if (options.*field == value) return name;
            }
            return "";
          },
          absl::StrJoin(names, "|")};
}

}  // namespace lapse
