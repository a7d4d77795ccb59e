#pragma once

#include <string>

#include "node/exec/command.h"

namespace lapse {

// The error for a command that is not in the table. If Redis has it, it says what Lapse lacks.
std::string UnknownCommand(Arguments arguments);

}  // namespace lapse
