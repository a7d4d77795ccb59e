#include <algorithm>
#include <climits>

#include "node/scripts/libraries.h"
#include "node/scripts/sandbox.h"

extern "C" {
#include <lua-cjson.h>
}

// Guards around cjson, whose buffers lie outside Lua's heap and whose settings would last.
namespace lapse::scripts {
namespace {

// cjson counts bytes in an int, and reserves six for each byte of a string.
constexpr size_t kMaxTextBytes = size_t{128} << 20;
constexpr size_t kKeptBufferBytes = size_t{1} << 20;

char module_key;

void PushModule(lua_State* lua) {
  lua_pushlightuserdata(lua, &module_key);
  lua_rawget(lua, LUA_REGISTRYINDEX);
}

// Calls one of cjson's functions with all that is on the stack. False if it left an error there.
bool TryCall(lua_State* lua, const char* name) {
  PushModule(lua);
  lua_getfield(lua, -1, name);
  lua_insert(lua, 1);
  lua_pop(lua, 1);
  return lua_pcall(lua, lua_gettop(lua) - 1, LUA_MULTRET, 0) == 0;
}

// Finds a bound on a text's size before cjson writes it. A few tables that hold each other twice
// make terabytes.
class TextSize {
 public:
  explicit TextSize(lua_State* lua)
      : lua_(lua), sandbox_(Sandbox::Of(lua)), settings_(sandbox_.state().json) {}

  size_t bytes() const { return bytes_; }

  void AddValue(int index, int depth) {
    constexpr size_t kScalarBytes = 24;
    if (lua_istable(lua_, index)) return AddTable(index, depth + 1);
    if (lua_type(lua_, index) != LUA_TSTRING) return Add(kScalarBytes);
    size_t bytes = 4;
    for (const unsigned char byte : StringAt(lua_, index)) {
      const bool is_control = byte < ' ' || byte == 0x7f;
      bytes += is_control ? 6 : 1 + (byte == '"' || byte == '\\' || byte == '/');
    }
    Add(bytes);
  }

 private:
  void Add(size_t bytes) {
    bytes_ += bytes;
    sandbox_.Require(bytes_);
    if (bytes_ > kMaxTextBytes) luaL_error(lua_, "Cannot serialise more than 128 MiB of JSON");
  }

  void AddTable(int index, int depth) {
    if (depth > settings_.max_depth || lua_checkstack(lua_, 3) == 0) {
      luaL_error(lua_, "Cannot serialise, excessive nesting (%d)", depth);
    }
    lua_Number items = 0;
    lua_Number length = 0;
    for (lua_pushnil(lua_); lua_next(lua_, index) != 0; lua_pop(lua_, 1)) {
      const int value = lua_gettop(lua_);
      if (lua_type(lua_, -2) == LUA_TNUMBER) length = std::max(length, lua_tonumber(lua_, -2));
      if (length != ++items || lua_type(lua_, -2) != LUA_TNUMBER) AddValue(value - 1, depth);
      AddValue(value, depth);
    }
    // An array's holes are written as "null,".
    if (settings_.sparse_ratio > 0) {
      length = std::min(
          length, std::max<lua_Number>(items * settings_.sparse_ratio, settings_.sparse_safe));
    }
    Add(3 + 5 * static_cast<size_t>(std::min<lua_Number>(length, INT_MAX)));
  }

  lua_State* lua_;
  Sandbox& sandbox_;
  const RunState::JsonSettings& settings_;
  size_t bytes_ = 0;
};

int Encode(lua_State* lua) {
  luaL_argcheck(lua, lua_gettop(lua) == 1, 1, "expected 1 argument");
  TextSize size(lua);
  size.AddValue(1, 0);
  if (size.bytes() > kKeptBufferBytes) Sandbox::Of(lua).state().json.needs_reset = true;
  return TryCall(lua, "encode") ? 1 : RaiseAgain(lua);
}

int Decode(lua_State* lua) {
  luaL_argcheck(lua, lua_gettop(lua) == 1, 1, "expected 1 argument");
  const std::string_view text = CheckString(lua, 1);
  Sandbox& sandbox = Sandbox::Of(lua);
  sandbox.Require(text.size());
  sandbox.SpoilOnStop({const_cast<char*>(text.data()), text.size()});
  // The text stays on the stack for as long as it may be spoiled.
  PushModule(lua);
  lua_getfield(lua, -1, "decode");
  lua_pushvalue(lua, 1);
  const bool succeeded = lua_pcall(lua, 1, 1, 0) == 0;
  sandbox.SpoilOnStop({});
  sandbox.CheckLimits();
  return succeeded ? 1 : RaiseAgain(lua);
}

// Its upvalue is the setting's name.
int Configure(lua_State* lua) {
  const std::string_view name = StringAt(lua, lua_upvalueindex(1));
  RunState::JsonSettings& settings = Sandbox::Of(lua).state().json;
  // Without a kept buffer, cjson leaks when a script is stopped.
  if (name == "encode_keep_buffer") lua_settop(lua, 0);
  if (name.ends_with("max_depth") && !lua_isnoneornil(lua, 1)) {
    lua_pushinteger(lua, std::min(luaL_checkint(lua, 1), RunState::kMaxNesting));
    lua_replace(lua, 1);
  }
  settings.needs_reset |= lua_gettop(lua) > 0;
  const bool succeeded = TryCall(lua, name.data());
  // A call that fails may have changed some of them.
  const int results = lua_gettop(lua);
  PushModule(lua);
  lua_getfield(lua, results + 1, "encode_max_depth");
  lua_call(lua, 0, 1);
  lua_getfield(lua, results + 1, "encode_sparse_array");
  lua_call(lua, 0, 3);
  settings.max_depth = static_cast<int>(lua_tointeger(lua, -4));
  settings.sparse_ratio = static_cast<int>(lua_tointeger(lua, -2));
  settings.sparse_safe = static_cast<int>(lua_tointeger(lua, -1));
  lua_settop(lua, results);
  return succeeded ? results : RaiseAgain(lua);
}

}  // namespace

void ResetJson(lua_State* lua) {
  lua_pushlightuserdata(lua, &module_key);
  lua_pushcfunction(lua, luaopen_cjson);
  lua_call(lua, 0, 1);
  lua_rawset(lua, LUA_REGISTRYINDEX);
  Sandbox::Of(lua).state().json = {};
}

void PushJsonLibrary(lua_State* lua) {
  ResetJson(lua);
  lua_newtable(lua);
  SetFunctions(lua, {{"encode", Encode}, {"decode", Decode}});
  for (const char* name :
       {"encode_sparse_array", "encode_max_depth", "decode_max_depth", "encode_number_precision",
        "encode_keep_buffer", "encode_invalid_numbers", "decode_invalid_numbers"}) {
    lua_pushstring(lua, name);
    lua_pushcclosure(lua, Configure, 1);
    lua_setfield(lua, -2, name);
  }
  PushModule(lua);
  for (const char* name : {"null", "_NAME", "_VERSION"}) {
    lua_getfield(lua, -1, name);
    lua_setfield(lua, -3, name);
  }
  lua_pop(lua, 1);
}

}  // namespace lapse::scripts
