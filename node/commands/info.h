#pragma once

#include <span>
#include <string>
#include <string_view>

#include "node/node.h"

namespace lapse {

// Clients choose what to send by it: the commands that Lapse has behave as in this release.
inline constexpr const char* kRedisVersion = "7.2.4";

// What INFO answers. No sections means all of them.
std::string InfoText(Node& node, std::span<const std::string_view> sections);

}  // namespace lapse
