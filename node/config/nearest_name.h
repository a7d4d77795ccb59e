#pragma once

#include <string_view>

namespace lapse {

// The name that `word` most likely misspells, among all that a config file may hold.
std::string_view NearestOptionName(std::string_view word);

}  // namespace lapse
