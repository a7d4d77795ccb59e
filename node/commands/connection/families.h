#pragma once

#include <span>

#include "node/exec/command.h"

namespace lapse {

// Each is in the file of its name.
std::span<const Command> TransactionCommands();
std::span<const Command> ScriptCommands();
std::span<const Command> PubSubCommands();
std::span<const Command> ConnectionCommands();
std::span<const Command> ClientCommands();
std::span<const Command> DescribeCommands();

}  // namespace lapse
