#pragma once

#include <span>
#include <string_view>

#include "node/core/session.h"
#include "node/exec/command.h"

namespace lapse {

// All that `sentinel-port` answers. Each has the number of the data port's command of its name.
std::span<const Command> SentinelPortCommands();
// Ignores case. Null if that port has no such command.
const Command* FindSentinelPortCommand(std::string_view name);

// The same two, for whichever port the session came in on.
inline std::span<const Command> CommandsFor(const Session& session) {
  return session.sentinel ? SentinelPortCommands() : AllCommands();
}
inline const Command* FindCommandFor(const Session& session, std::string_view name) {
  return session.sentinel ? FindSentinelPortCommand(name) : FindCommand(name);
}

}  // namespace lapse
