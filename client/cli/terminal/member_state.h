// How `status` and `top` put a node's state.
#pragma once

#include <string>

#include "client/cli/cluster/cluster.h"
#include "client/cli/terminal/color.h"

namespace lapse::cli {

// A few words, such as "streaming, paused".
std::string StateOf(const Member& member);
Color ColorOf(const Member& member);
// A printable line for each error that the node reports.
std::string TroublesOf(const Member& member);

}  // namespace lapse::cli
