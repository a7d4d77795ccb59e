#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "node/config/options.h"

// Options whose values are passwords. No message shows one.
namespace lapse {

// What CONFIG GET answers for one that is set.
inline constexpr std::string_view kHiddenSecret = "(hidden)";

bool IsSecretOption(std::string_view name);

absl::Status CheckSecret(std::string_view secret);

// Takes each that no line or flag gives from its file, or else from the environment.
absl::Status FindSecrets(Options& options, std::vector<std::string>& warnings);

}  // namespace lapse
