#pragma once

#include <string_view>

#include "node/exec/recorded_reply.h"
#include "node/scripts/lua.h"

// Between replies and Lua's values, by Redis's rules.
namespace lapse::scripts {

void PushReply(lua_State* lua, const RecordedReply& reply);

// Pushes a table with one field.
void PushTagged(lua_State* lua, std::string_view tag, std::string_view text);

// Writes the value on top of the stack to RunState::reply. False if its tables nest too deep.
// With `ascii_lines`, the other bytes of a status or an error are escaped.
bool RecordResult(lua_State* lua, int max_depth, bool ascii_lines);

}  // namespace lapse::scripts
