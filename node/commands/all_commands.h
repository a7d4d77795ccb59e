#pragma once

#include "node/exec/command_table.h"

namespace lapse {

// By family, and by Command::number.
const CommandTable& AllCommands();
const CommandTable& SentinelPortCommands();

}  // namespace lapse
