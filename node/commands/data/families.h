#pragma once

#include <span>

#include "node/exec/command.h"

namespace lapse {

// Each is in the file of its name.
std::span<const Command> StringCommands();
std::span<const Command> NumberCommands();
std::span<const Command> BitCommands();
std::span<const Command> DeadlineCommands();
std::span<const Command> KeyCommands();
std::span<const Command> ValueCommands();
std::span<const Command> HashCommands();
std::span<const Command> ListCommands();
std::span<const Command> SetCommands();
std::span<const Command> SortedSetCommands();
std::span<const Command> RangeCommands();
std::span<const Command> AlgebraCommands();
std::span<const Command> HyperLogLogCommands();

}  // namespace lapse
