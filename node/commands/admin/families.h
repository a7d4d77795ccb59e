#pragma once

#include <span>
#include <vector>

#include "node/exec/command_table.h"

namespace lapse {

// Each is in the file of its name.
std::span<const Command> ReplicationCommands();
std::span<const Command> SentinelCommands();
std::span<const Command> SaveCommands();
std::span<const Command> ServerCommands();
std::span<const Command> SlowlogCommands();

// The rows that `sentinel-port` answers, with the numbers that they have in `all`.
std::vector<Command> ChooseSentinelPortCommands(const CommandTable& all);

// INFO, which on `sentinel-port` says nothing of the data.
void Info(Call& call);

}  // namespace lapse
