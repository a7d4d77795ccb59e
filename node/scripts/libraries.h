#pragma once

#include <span>
#include <string_view>

#include "node/scripts/lua.h"

namespace lapse::scripts {

// In environment.cc. Makes all that scripts can reach, and makes it read-only.
void OpenLibraries(lua_State* lua);
// KEYS and ARGV.
void SetArguments(lua_State* lua, std::span<const std::string_view> keys,
                  std::span<const std::string_view> values);
// Raises an error if the table is one of the read-only ones.
void CheckWritable(lua_State* lua, int index);

// In standard_library.cc. Each mends the library on top of the stack, replacing the functions that
// could outlast the time limit, crash, or leave something behind for the next script.
void MendBase(lua_State* lua);
void MendCoroutine(lua_State* lua);
void MendTable(lua_State* lua);
void MendString(lua_State* lua);
void MendMath(lua_State* lua);
void MendBit(lua_State* lua);
// As luaL_loadbuffer(), but it takes no bytecode and keeps to the time limit.
int Compile(lua_State* lua, std::string_view source, const char* name);

// In patterns.cc. Replaces find, match, gmatch and gsub in the library on top of the stack.
void MendPatterns(lua_State* lua);

// Each is in the file of its name, and pushes a library.
void PushRedisLibrary(lua_State* lua);
void PushJsonLibrary(lua_State* lua);
void PushMsgpackLibrary(lua_State* lua);
void PushStructLibrary(lua_State* lua);

// Gives cjson its default settings again.
void ResetJson(lua_State* lua);

}  // namespace lapse::scripts
