#include <spdlog/spdlog.h>

#include <charconv>
#include <cmath>

#include "common/text.h"
#include "node/core/redis_version.h"
#include "node/scripts/conversions.h"
#include "node/scripts/libraries.h"
#include "node/scripts/sandbox.h"
#include "node/scripts/sha1.h"

// What scripts know as `redis` and as `server`.
namespace lapse::scripts {
namespace {

constexpr int kReplicateAll = 3;
constexpr std::string_view kBadArguments = "ERR wrong number or type of arguments";
constexpr std::string_view kNoArguments = "ERR Please specify at least one argument for this call";

int ReturnError(lua_State* lua, std::string_view text) {
  PushTagged(lua, "err", text);
  return 1;
}

int RaiseError(lua_State* lua, std::string_view text) {
  PushTagged(lua, "err", text);
  return lua_error(lua);
}

// With all its digits, where Lua would give 14.
std::string_view Spell(double number, std::array<char, 32>& room) {
  if (number == std::trunc(number) && std::abs(number) <= 0x1p62) {
    return {room.data(), std::to_chars(room.begin(), room.end(), static_cast<int64_t>(number)).ptr};
  }
  return {room.data(), FormatDouble(number).copy(room.data(), room.size())};
}

// Fills RunState::arguments, or returns an error.
std::string_view ReadArguments(lua_State* lua, RunState& state) {
  const size_t count = lua_gettop(lua);
  if (count == 0) return kNoArguments;
  state.arguments.resize(count);
  if (state.numbers.size() < count) state.numbers.resize(count);
  for (size_t i = 0; i < count; ++i) {
    const int index = static_cast<int>(i) + 1;
    const int type = lua_type(lua, index);
    if (type != LUA_TSTRING && type != LUA_TNUMBER) {
      return "ERR Command arguments must be strings or integers";
    }
    state.arguments[i] = type == LUA_TSTRING ? StringAt(lua, index)
                                             : Spell(lua_tonumber(lua, index), state.numbers[i]);
  }
  return {};
}

template <bool kRaise>
int CallCommand(lua_State* lua) {
  Sandbox& sandbox = Sandbox::Of(lua);
  RunState& state = sandbox.state();
  if (const std::string_view error = ReadArguments(lua, state); !error.empty()) {
    return kRaise ? RaiseError(lua, error) : ReturnError(lua, error);
  }
  sandbox.CheckLimits();
  state.reply.Restart(state.resp3, sandbox.room_bytes());
  if (!state.host->RunCommand(state.arguments, state.reply)) sandbox.StopForHost();
  sandbox.Require(state.reply.size());
  PushReply(lua, state.reply);
  return kRaise && state.reply.front().kind == RecordedReply::Kind::kError ? lua_error(lua) : 1;
}

bool HasOneString(lua_State* lua) {
  return lua_gettop(lua) == 1 && lua_type(lua, 1) == LUA_TSTRING;
}

int ErrorReply(lua_State* lua) {
  if (!HasOneString(lua)) return ReturnError(lua, kBadArguments);
  std::string_view text = lua_tostring(lua, 1);
  if (text.starts_with('-')) text.remove_prefix(1);
  while (text.ends_with('\r') || text.ends_with('\n')) text.remove_suffix(1);
  lua_pushstring(lua, text.find(' ') == std::string_view::npos ? "ERR " : "");
  PushString(lua, text);
  lua_concat(lua, 2);
  return ReturnError(lua, StringAt(lua, -1));
}

int StatusReply(lua_State* lua) {
  if (!HasOneString(lua)) return ReturnError(lua, kBadArguments);
  PushTagged(lua, "ok", StringAt(lua, 1));
  return 1;
}

int Sha1(lua_State* lua) {
  if (lua_gettop(lua) != 1) return RaiseError(lua, "ERR wrong number of arguments");
  PushString(lua, ViewOf(Sha1Of(StringAt(lua, 1))));
  return 1;
}

int Log(lua_State* lua) {
  constexpr size_t kBytesShown = 1024;
  constexpr std::array kLevels{spdlog::level::trace, spdlog::level::debug, spdlog::level::info,
                               spdlog::level::warn};
  const int count = lua_gettop(lua);
  if (count < 2) return RaiseError(lua, "ERR server.log() requires two arguments or more.");
  if (lua_isnumber(lua, 1) == 0) {
    return RaiseError(lua, "ERR First argument must be a number (log level).");
  }
  const lua_Integer level = lua_tointeger(lua, 1);
  if (level < 0 || level >= std::ssize(kLevels)) return RaiseError(lua, "ERR Invalid log level.");
  if (!spdlog::should_log(kLevels[level])) return 0;
  std::string& text = Sandbox::Of(lua).state().text;
  text.clear();
  for (int i = 2; i <= count && text.size() < kBytesShown; ++i) {
    const std::string_view word = StringAt(lua, i).substr(0, kBytesShown - text.size());
    text.append(" ").append(word);
  }
  spdlog::log(kLevels[level], "A script says:{}", Printable(text));
  return 0;
}

int SetResp(lua_State* lua) {
  if (lua_gettop(lua) != 1) return RaiseError(lua, "ERR server.setresp() requires one argument.");
  const lua_Integer version = lua_tointeger(lua, 1);
  if (version != 2 && version != 3) return RaiseError(lua, "ERR RESP version must be 2 or 3.");
  Sandbox::Of(lua).state().resp3 = version == 3;
  return 0;
}

int SetRepl(lua_State* lua) {
  if (lua_gettop(lua) != 1) return RaiseError(lua, "ERR server.set_repl() requires one argument.");
  if (lua_tointeger(lua, 1) == kReplicateAll) return 0;
  return RaiseError(lua, "ERR Lapse logs and replicates every write, so use REPL_ALL.");
}

template <bool kValue>
int ReturnBoolean(lua_State* lua) {
  lua_pushboolean(lua, kValue ? 1 : 0);
  return 1;
}

// The one user may run every command.
int AclCheckCommand(lua_State* lua) {
  RunState& state = Sandbox::Of(lua).state();
  if (const std::string_view error = ReadArguments(lua, state); !error.empty()) {
    return RaiseError(lua, error);
  }
  if (!state.host->HasCommand(state.arguments[0])) {
    return RaiseError(lua, "ERR Invalid command passed to server.acl_check_cmd()");
  }
  return ReturnBoolean<true>(lua);
}

int Debug(lua_State* /*lua*/) { return 0; }

}  // namespace

void PushRedisLibrary(lua_State* lua) {
  lua_newtable(lua);
  SetFunctions(lua, {{"call", CallCommand<true>},
                     {"pcall", CallCommand<false>},
                     {"error_reply", ErrorReply},
                     {"status_reply", StatusReply},
                     {"sha1hex", Sha1},
                     {"log", Log},
                     {"setresp", SetResp},
                     {"set_repl", SetRepl},
                     {"replicate_commands", ReturnBoolean<true>},
                     {"acl_check_cmd", AclCheckCommand},
                     {"breakpoint", ReturnBoolean<false>},  // As outside Redis's debugger.
                     {"debug", Debug}});
  for (const auto& [name, number] : {std::pair{"LOG_DEBUG", 0},
                                     {"LOG_VERBOSE", 1},
                                     {"LOG_NOTICE", 2},
                                     {"LOG_WARNING", 3},
                                     {"REPL_NONE", 0},
                                     {"REPL_AOF", 1},
                                     {"REPL_SLAVE", 2},
                                     {"REPL_REPLICA", 2},
                                     {"REPL_ALL", kReplicateAll},
                                     {"REDIS_VERSION_NUM", kRedisVersionNumber}}) {
    lua_pushinteger(lua, number);
    lua_setfield(lua, -2, name);
  }
  lua_pushstring(lua, kRedisVersion);
  lua_setfield(lua, -2, "REDIS_VERSION");
}

}  // namespace lapse::scripts
