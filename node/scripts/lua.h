#pragma once

#include <cstddef>
#include <initializer_list>
#include <lua.hpp>
#include <string_view>

// Lua raises errors with longjmp, and Sandbox stops scripts with it. So a function that calls Lua
// must hold nothing that has a destructor. What needs one lives in RunState.
namespace lapse::scripts {

// Empty unless the value is a string or a number, which becomes a string in place.
inline std::string_view StringAt(lua_State* lua, int index) {
  size_t size = 0;
  const char* bytes = lua_tolstring(lua, index, &size);
  return bytes != nullptr ? std::string_view(bytes, size) : "";
}

inline std::string_view CheckString(lua_State* lua, int index) {
  size_t size = 0;
  const char* bytes = luaL_checklstring(lua, index, &size);
  return {bytes, size};
}

inline void PushString(lua_State* lua, std::string_view bytes) {
  lua_pushlstring(lua, bytes.empty() ? "" : bytes.data(), bytes.size());
}

// Pushes a table's field without running a metamethod, and returns its type.
inline int PushRawField(lua_State* lua, int table, std::string_view name) {
  PushString(lua, name);
  lua_rawget(lua, table < 0 ? table - 1 : table);
  return lua_type(lua, -1);
}

// Adds to the table on top of the stack.
inline void SetFunctions(lua_State* lua, std::initializer_list<luaL_Reg> functions) {
  for (const auto [name, function] : functions) {
    lua_pushcfunction(lua, function);
    lua_setfield(lua, -2, name);
  }
}

// Replaces a function of the table on top of the stack by one that has the old one as an upvalue.
inline void WrapFunction(lua_State* lua, const char* name, lua_CFunction wrapper) {
  lua_getfield(lua, -1, name);
  lua_pushcclosure(lua, wrapper, 1);
  lua_setfield(lua, -2, name);
}

// In the wrapper's own frame, so that its errors name the script's line.
inline int CallWrapped(lua_State* lua) { return lua_tocfunction(lua, lua_upvalueindex(1))(lua); }

// Raises the error on top of the stack. A string gets the script's line put before it.
inline int RaiseAgain(lua_State* lua) {
  if (lua_isstring(lua, -1) != 0) {
    luaL_where(lua, 1);
    lua_insert(lua, -2);
    lua_concat(lua, 2);
  }
  return lua_error(lua);
}

}  // namespace lapse::scripts
