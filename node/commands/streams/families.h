#pragma once

#include <span>

#include "node/exec/command.h"

namespace lapse {

// Each is in the file of its name.
std::span<const Command> EntryCommands();
std::span<const Command> ReadCommands();
std::span<const Command> GroupCommands();
std::span<const Command> PendingCommands();
std::span<const Command> StreamInfoCommands();

}  // namespace lapse
