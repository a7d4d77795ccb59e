#include <ctime>

#include "node/scripts/libraries.h"

extern "C" {
#include <lua-bitop.h>
}

// Scripts share one state. They see each of its tables only through a view: an empty table whose
// hidden metatable forwards reads and refuses writes.
namespace lapse::scripts {
namespace {

// Their addresses are keys that no script can make.
char viewed_table_key;
char globals_key;

int RefuseWrite(lua_State* lua) { return luaL_error(lua, "Attempt to modify a readonly table"); }

int RefuseMissingGlobal(lua_State* lua) {
  return luaL_error(lua, "Script attempted to access nonexistent global variable '%s'",
                    StringAt(lua, 2).data());
}

// Replaces the table on top of the stack by a view of it.
void MakeView(lua_State* lua) {
  const int table = lua_gettop(lua);
  lua_newtable(lua);
  lua_newtable(lua);
  lua_pushvalue(lua, table);
  lua_setfield(lua, -2, "__index");
  SetFunctions(lua, {{"__newindex", RefuseWrite}});
  lua_pushboolean(lua, 0);
  lua_setfield(lua, -2, "__metatable");
  lua_pushlightuserdata(lua, &viewed_table_key);
  lua_pushvalue(lua, table);
  lua_rawset(lua, -3);
  lua_setmetatable(lua, -2);
  lua_replace(lua, table);
}

// If the value is a view, replaces it by the table behind, which no script must get hold of.
bool SeeThrough(lua_State* lua, int index) {
  if (lua_getmetatable(lua, index) == 0) return false;
  lua_pushlightuserdata(lua, &viewed_table_key);
  lua_rawget(lua, -2);
  const bool is_view = lua_istable(lua, -1);
  if (is_view) lua_replace(lua, index);
  lua_pop(lua, is_view ? 1 : 2);
  return is_view;
}

int ReadThroughView(lua_State* lua) {
  SeeThrough(lua, 1);
  return CallWrapped(lua);
}

int WriteUnlessView(lua_State* lua) {
  CheckWritable(lua, 1);
  return CallWrapped(lua);
}

// Its upvalue is `next`.
int Pairs(lua_State* lua) {
  luaL_checktype(lua, 1, LUA_TTABLE);
  lua_pushvalue(lua, lua_upvalueindex(1));
  lua_pushvalue(lua, 1);
  lua_pushnil(lua);
  return 3;
}

int CpuSeconds(lua_State* lua) {
  lua_pushnumber(lua, static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  return 1;
}

void SetList(lua_State* lua, std::string_view name, std::span<const std::string_view> items) {
  PushString(lua, name);
  lua_createtable(lua, static_cast<int>(items.size()), 0);
  int index = 0;
  for (const std::string_view item : items) {
    PushString(lua, item);
    lua_rawseti(lua, -2, ++index);
  }
  lua_rawset(lua, -3);
}

void Publish(lua_State* lua, const char* name) {
  MakeView(lua);
  lua_setglobal(lua, name);
}

void OpenModules(lua_State* lua) {
  for (const lua_CFunction open :
       {luaopen_base, luaopen_table, luaopen_string, luaopen_math, luaopen_bit}) {
    lua_pushcfunction(lua, open);
    lua_call(lua, 0, 0);
  }
  const auto mend = [lua](const char* name, void (*change)(lua_State*)) {
    lua_getglobal(lua, name);
    change(lua);
    Publish(lua, name);
  };
  mend("coroutine", MendCoroutine);
  mend("table", MendTable);
  mend("string", MendString);
  mend("math", MendMath);
  mend("bit", MendBit);
  PushJsonLibrary(lua);
  Publish(lua, "cjson");
  PushMsgpackLibrary(lua);
  Publish(lua, "cmsgpack");
  PushStructLibrary(lua);
  Publish(lua, "struct");
  lua_newtable(lua);
  SetFunctions(lua, {{"clock", CpuSeconds}});
  Publish(lua, "os");
  PushRedisLibrary(lua);
  Publish(lua, "redis");
  lua_getglobal(lua, "redis");
  lua_setglobal(lua, "server");
}

void HideStringMetatable(lua_State* lua) {
  lua_pushliteral(lua, "");
  lua_getmetatable(lua, -1);
  lua_newtable(lua);
  lua_getglobal(lua, "string");
  lua_setfield(lua, -2, "__index");
  MakeView(lua);
  lua_setfield(lua, -2, "__metatable");
  lua_pop(lua, 2);
}

}  // namespace

void CheckWritable(lua_State* lua, int index) {
  if (SeeThrough(lua, index)) RefuseWrite(lua);
}

void OpenLibraries(lua_State* lua) {
  OpenModules(lua);
  HideStringMetatable(lua);

  lua_pushvalue(lua, LUA_GLOBALSINDEX);
  MendBase(lua);
  WrapFunction(lua, "next", ReadThroughView);
  WrapFunction(lua, "rawget", ReadThroughView);
  WrapFunction(lua, "rawset", WriteUnlessView);
  lua_getglobal(lua, "next");
  lua_pushcclosure(lua, Pairs, 1);
  lua_setglobal(lua, "pairs");

  lua_pushlightuserdata(lua, &globals_key);
  lua_pushvalue(lua, -2);
  lua_rawset(lua, LUA_REGISTRYINDEX);
  lua_newtable(lua);
  SetFunctions(lua, {{"__index", RefuseMissingGlobal}});
  lua_setmetatable(lua, -2);
  MakeView(lua);
  lua_pushvalue(lua, -1);
  lua_setglobal(lua, "_G");
  // Functions and coroutines take their environment from here.
  lua_replace(lua, LUA_GLOBALSINDEX);
}

void SetArguments(lua_State* lua, std::span<const std::string_view> keys,
                  std::span<const std::string_view> values) {
  lua_pushlightuserdata(lua, &globals_key);
  lua_rawget(lua, LUA_REGISTRYINDEX);
  SetList(lua, "KEYS", keys);
  SetList(lua, "ARGV", values);
  lua_pop(lua, 1);
}

}  // namespace lapse::scripts
