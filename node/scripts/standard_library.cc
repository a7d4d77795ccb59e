#include <algorithm>
#include <climits>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "node/scripts/libraries.h"
#include "node/scripts/sandbox.h"

namespace lapse::scripts {
namespace {

void Remove(lua_State* lua, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    lua_pushnil(lua);
    lua_setfield(lua, -2, name);
  }
}

// As Redis's, it gives the text of an error that redis.call() raised as a table.
int ProtectedCall(lua_State* lua) {
  luaL_checkany(lua, 1);
  const bool succeeded = lua_pcall(lua, lua_gettop(lua) - 1, LUA_MULTRET, 0) == 0;
  if (!succeeded && lua_istable(lua, 1)) {
    lua_remove(lua, PushRawField(lua, 1, "err") == LUA_TSTRING ? 1 : 2);
  }
  lua_pushboolean(lua, succeeded ? 1 : 0);
  lua_insert(lua, 1);
  return lua_gettop(lua);
}

int ReturnCompiled(lua_State* lua, std::string_view source, const char* name) {
  if (Compile(lua, source, name) == 0) return 1;
  lua_pushnil(lua);
  lua_insert(lua, -2);
  return 2;
}

int LoadString(lua_State* lua) {
  const std::string_view source = CheckString(lua, 1);
  return ReturnCompiled(lua, source, luaL_optstring(lua, 2, source.data()));
}

int Load(lua_State* lua) {
  luaL_checktype(lua, 1, LUA_TFUNCTION);
  const char* name = luaL_optstring(lua, 2, "=(load)");
  luaL_Buffer source;
  luaL_buffinit(lua, &source);
  while (true) {
    lua_pushvalue(lua, 1);
    lua_call(lua, 0, 1);
    if (StringAt(lua, -1).empty()) break;
    luaL_addvalue(&source);
  }
  lua_pop(lua, 1);
  luaL_pushresult(&source);
  return ReturnCompiled(lua, StringAt(lua, -1), name);
}

// The collector's settings would outlast the script, so changing them does nothing.
int CollectGarbage(lua_State* lua) {
  const std::string_view option = luaL_optstring(lua, 1, "collect");
  if (option != "stop" && option != "setpause" && option != "setstepmul") return CallWrapped(lua);
  lua_pushinteger(lua, 0);
  return 1;
}

// Lua's own check of the count overflows.
int Unpack(lua_State* lua) {
  luaL_checktype(lua, 1, LUA_TTABLE);
  const int64_t first = luaL_optint(lua, 2, 1);
  const int64_t last = luaL_optint(lua, 3, static_cast<int>(lua_objlen(lua, 1)));
  const int64_t count = std::max<int64_t>(last - first + 1, 0);
  if (count > LUAI_MAXCSTACK || lua_checkstack(lua, static_cast<int>(count)) == 0) {
    return luaL_error(lua, "too many results to unpack");
  }
  for (int64_t i = first; i <= last; ++i) lua_rawgeti(lua, 1, static_cast<int>(i));
  return static_cast<int>(count);
}

// Null if it can be resumed.
const char* ResumeRefusal(lua_State* lua, lua_State* coroutine) {
  if (coroutine == lua) return "cannot resume running coroutine";
  if (lua_status(coroutine) == LUA_YIELD) return nullptr;
  if (lua_status(coroutine) != 0) return "cannot resume dead coroutine";
  lua_Debug frame;
  if (lua_getstack(coroutine, 0, &frame) != 0) return "cannot resume normal coroutine";
  return lua_gettop(coroutine) == 0 ? "cannot resume dead coroutine" : nullptr;
}

// Replaces the last `arguments` values by the coroutine's results, or else pushes its error.
bool ResumeWith(lua_State* lua, lua_State* coroutine, int arguments) {
  if (const char* refusal = ResumeRefusal(lua, coroutine)) {
    lua_pushstring(lua, refusal);
    return false;
  }
  if (lua_checkstack(coroutine, arguments) == 0) luaL_error(lua, "too many arguments to resume");
  lua_xmove(lua, coroutine, arguments);
  const int status = Sandbox::Of(lua).Resume(lua, coroutine, arguments);
  const bool succeeded = status == 0 || status == LUA_YIELD;
  const int results = succeeded ? lua_gettop(coroutine) : 1;
  if (lua_checkstack(lua, results + 1) == 0) luaL_error(lua, "too many results to resume");
  lua_xmove(coroutine, lua, results);
  return succeeded;
}

int Resume(lua_State* lua) {
  lua_State* coroutine = lua_tothread(lua, 1);
  luaL_argcheck(lua, coroutine != nullptr, 1, "coroutine expected");
  const bool succeeded = ResumeWith(lua, coroutine, lua_gettop(lua) - 1);
  const int results = succeeded ? lua_gettop(lua) - 1 : 1;
  lua_pushboolean(lua, succeeded ? 1 : 0);
  lua_insert(lua, -results - 1);
  return results + 1;
}

int ResumeWrapped(lua_State* lua) {
  lua_State* coroutine = lua_tothread(lua, lua_upvalueindex(1));
  return ResumeWith(lua, coroutine, lua_gettop(lua)) ? lua_gettop(lua) : RaiseAgain(lua);
}

// Its upvalue is coroutine.create.
int Wrap(lua_State* lua) {
  CallWrapped(lua);
  lua_pushcclosure(lua, ResumeWrapped, 1);
  return 1;
}

// A table of 30 items can have a length of 2^30, so these two may loop for long.
int TableInsert(lua_State* lua) {
  luaL_checktype(lua, 1, LUA_TTABLE);
  CheckWritable(lua, 1);
  const int arguments = lua_gettop(lua);
  if (arguments < 2 || arguments > 3) {
    return luaL_error(lua, "wrong number of arguments to 'insert'");
  }
  const int end = static_cast<int>(std::min<size_t>(lua_objlen(lua, 1) + 1, INT_MAX));
  const int position = arguments == 3 ? luaL_checkint(lua, 2) : end;
  for (int i = end; i > position; --i) {
    Sandbox::Of(lua).CheckLimits();
    lua_rawgeti(lua, 1, i - 1);
    lua_rawseti(lua, 1, i);
  }
  lua_rawseti(lua, 1, position);
  return 0;
}

int TableRemove(lua_State* lua) {
  luaL_checktype(lua, 1, LUA_TTABLE);
  const int last = static_cast<int>(lua_objlen(lua, 1));
  const int position = luaL_optint(lua, 2, last);
  if (position < 1 || position > last) return 0;
  lua_rawgeti(lua, 1, position);
  for (int i = position; i < last; ++i) {
    Sandbox::Of(lua).CheckLimits();
    lua_rawgeti(lua, 1, i + 1);
    lua_rawseti(lua, 1, i);
  }
  lua_pushnil(lua);
  lua_rawseti(lua, 1, last);
  return 1;
}

int LessThan(lua_State* lua) {
  lua_pushboolean(lua, lua_lessthan(lua, 1, 2));
  return 1;
}

// With a function to compare by, every comparison is a call, at which it can be stopped.
int TableSort(lua_State* lua) {
  luaL_checktype(lua, 1, LUA_TTABLE);
  if (lua_isnoneornil(lua, 2)) {
    lua_settop(lua, 1);
    lua_pushcfunction(lua, LessThan);
  }
  return CallWrapped(lua);
}

int Repeat(lua_State* lua) {
  const std::string_view piece = CheckString(lua, 1);
  const lua_Number times = std::floor(luaL_checknumber(lua, 2));
  const lua_Number wanted = times * static_cast<lua_Number>(piece.size());
  const auto size = static_cast<size_t>(wanted > 0 ? std::min(wanted, 1e18) : 0);
  Sandbox::Of(lua).Require(2 * size);
  char* bytes = static_cast<char*>(lua_newuserdata(lua, size));
  if (size > 0) std::memcpy(bytes, piece.data(), piece.size());
  for (size_t done = piece.size(); done < size; done *= 2) {
    std::memcpy(bytes + done, bytes, std::min(done, size - done));
  }
  PushString(lua, {bytes, size});
  return 1;
}

// The generator is Redis's, so that a seed gives the same numbers.
int RandomNumber(lua_State* lua) {
  const lua_Number fraction =
      static_cast<lua_Number>(nrand48(Sandbox::Of(lua).state().random.data()) % INT32_MAX) /
      INT32_MAX;
  const int arguments = lua_gettop(lua);
  if (arguments > 2) return luaL_error(lua, "wrong number of arguments");
  if (arguments == 0) {
    lua_pushnumber(lua, fraction);
    return 1;
  }
  const lua_Number low = arguments == 2 ? luaL_checkint(lua, 1) : 1;
  const lua_Number high = luaL_checkint(lua, arguments);
  luaL_argcheck(lua, low <= high, arguments, "interval is empty");
  lua_pushnumber(lua, std::floor(fraction * (high - low + 1)) + low);
  return 1;
}

int RandomSeed(lua_State* lua) {
  const auto seed = static_cast<uint32_t>(luaL_checkinteger(lua, 1));
  Sandbox::Of(lua).state().random = {0x330e, static_cast<uint16_t>(seed),
                                     static_cast<uint16_t>(seed >> 16)};
  return 0;
}

// A width of -2^31 makes the library write outside its buffer.
int ToHex(lua_State* lua) {
  if (lua_gettop(lua) >= 2) {
    const lua_Number width = luaL_checknumber(lua, 2);
    lua_pushnumber(lua, width < 0 ? std::max(width, -8.0) : std::fmin(width, 8.0));
    lua_replace(lua, 2);
  }
  return CallWrapped(lua);
}

// In pieces, since some sources take the compiler quadratic time.
const char* ReadSource(lua_State* lua, void* unread, size_t* size) {
  constexpr size_t kPieceBytes = 256;
  auto& rest = *static_cast<std::string_view*>(unread);
  if (Sandbox::Of(lua).MustStop()) rest = {};
  const std::string_view piece = rest.substr(0, kPieceBytes);
  rest.remove_prefix(piece.size());
  *size = piece.size();
  return piece.data();
}

}  // namespace

int Compile(lua_State* lua, std::string_view source, const char* name) {
  if (source.starts_with(LUA_SIGNATURE[0])) {
    lua_pushliteral(lua, "user_script:1: unexpected symbol near 'char(27)'");
    return LUA_ERRSYNTAX;
  }
  // The compiler does not keep the name from being collected.
  lua_pushstring(lua, name);
  const int status = lua_load(lua, ReadSource, &source, name);
  Sandbox::Of(lua).CheckLimits();
  lua_remove(lua, -2);
  return status;
}

void MendBase(lua_State* lua) {
  Remove(lua, {"dofile", "loadfile", "print", "getfenv", "setfenv", "newproxy"});
  SetFunctions(
      lua,
      {{"pcall", ProtectedCall}, {"loadstring", LoadString}, {"load", Load}, {"unpack", Unpack}});
  WrapFunction(lua, "collectgarbage", CollectGarbage);
}

void MendCoroutine(lua_State* lua) {
  SetFunctions(lua, {{"resume", Resume}});
  lua_getfield(lua, -1, "create");
  lua_pushcclosure(lua, Wrap, 1);
  lua_setfield(lua, -2, "wrap");
}

void MendTable(lua_State* lua) {
  SetFunctions(lua, {{"insert", TableInsert}, {"remove", TableRemove}});
  WrapFunction(lua, "sort", TableSort);
}

void MendString(lua_State* lua) {
  Remove(lua, {"dump"});
  SetFunctions(lua, {{"rep", Repeat}});
  MendPatterns(lua);
}

void MendMath(lua_State* lua) {
  SetFunctions(lua, {{"random", RandomNumber}, {"randomseed", RandomSeed}});
}

void MendBit(lua_State* lua) { WrapFunction(lua, "tohex", ToHex); }

}  // namespace lapse::scripts
