#pragma once

#include <span>
#include <string>
#include <string_view>

#include "node/assembly/node.h"

namespace lapse {

// What INFO answers. No sections means all of them.
std::string InfoText(Node& node, std::span<const std::string_view> sections);
// The same on `sentinel-port`, where it says nothing of the data.
std::string SentinelInfoText(Node& node, std::span<const std::string_view> sections);

}  // namespace lapse
