#include "node/scripts/conversions.h"

#include "common/text.h"
#include "node/scripts/sandbox.h"

namespace lapse::scripts {
namespace {

using Kind = RecordedReply::Kind;

// Puts the value on top of the stack into a table, as its one field.
void Tag(lua_State* lua, std::string_view tag) {
  lua_createtable(lua, 0, 1);
  PushString(lua, tag);
  lua_pushvalue(lua, -3);
  lua_rawset(lua, -3);
  lua_replace(lua, -2);
}

void PushNext(lua_State* lua, RecordedReply::Reader& reader, bool resp3);

void PushCollection(lua_State* lua, const RecordedReply::Part& part, RecordedReply::Reader& reader,
                    bool resp3) {
  luaL_checkstack(lua, 8, "in a command's reply");
  const bool is_map = part.kind == Kind::kMap;
  const auto size = static_cast<int>(is_map && !resp3 ? 2 * part.number : part.number);
  if (!resp3 || (!is_map && part.kind != Kind::kSet)) {
    lua_createtable(lua, size, 0);
    for (int i = 1; i <= size; ++i) {
      PushNext(lua, reader, resp3);
      lua_rawseti(lua, -2, i);
    }
    return;
  }
  lua_createtable(lua, 0, size);
  for (int i = 0; i < size; ++i) {
    PushNext(lua, reader, resp3);
    is_map ? PushNext(lua, reader, resp3) : lua_pushboolean(lua, 1);
    lua_rawset(lua, -3);
  }
  Tag(lua, is_map ? "map" : "set");
}

void PushNext(lua_State* lua, RecordedReply::Reader& reader, bool resp3) {
  switch (const RecordedReply::Part part = reader.Next(); part.kind) {
    case Kind::kStatus:
      return PushTagged(lua, "ok", part.text);
    case Kind::kError:
      return PushTagged(lua, "err", part.text);
    case Kind::kBulk:
      return PushString(lua, part.text);
    case Kind::kVerbatim:
      if (!resp3) return PushString(lua, part.text);
      PushTagged(lua, "string", part.text);
      lua_pushliteral(lua, "txt");
      lua_setfield(lua, -2, "format");
      return Tag(lua, "verbatim_string");
    case Kind::kBigNumber:
      return resp3 ? PushTagged(lua, "big_number", part.text) : PushString(lua, part.text);
    case Kind::kInteger:
      return lua_pushnumber(lua, static_cast<lua_Number>(part.number));
    case Kind::kDouble:
      if (!resp3) {
        std::string& text = Sandbox::Of(lua).state().text;
        text = FormatDouble(part.real());
        return PushString(lua, text);
      }
      lua_pushnumber(lua, part.real());
      return Tag(lua, "double");
    case Kind::kTruth:
      return resp3 ? lua_pushboolean(lua, static_cast<int>(part.number))
                   : lua_pushinteger(lua, part.number);
    case Kind::kNil:
    case Kind::kNilArray:
      return resp3 ? lua_pushnil(lua) : lua_pushboolean(lua, 0);
    case Kind::kArray:
    case Kind::kMap:
    case Kind::kSet:
    case Kind::kPush:
      return PushCollection(lua, part, reader, resp3);
  }
}

// It runs no metamethod, and so none of the script's code.
class Recorder {
 public:
  Recorder(lua_State* lua, bool ascii_lines)
      : lua_(lua),
        sandbox_(Sandbox::Of(lua)),
        reply_(sandbox_.state().reply),
        ascii_lines_(ascii_lines) {}

  bool Add(int index, int depth_left) {
    bool fits = true;
    switch (lua_type(lua_, index)) {
      case LUA_TSTRING:
        reply_.Bulk(StringAt(lua_, index));
        break;
      case LUA_TNUMBER:
        AddNumber(lua_tonumber(lua_, index));
        break;
      case LUA_TBOOLEAN:
        AddBoolean(lua_toboolean(lua_, index) != 0);
        break;
      case LUA_TTABLE: {
        const int top = lua_gettop(lua_);
        fits =
            lua_checkstack(lua_, 4) != 0 && (AddTagged(index) || AddCollection(index, depth_left));
        lua_settop(lua_, top);
        break;
      }
      default:
        reply_.Nil();
    }
    CheckRoom();
    return fits;
  }

 private:
  void CheckRoom() { sandbox_.Require(reply_.overflowed() ? SIZE_MAX : 0); }

  void AddNumber(double number) {
    const bool fits = number >= -0x1p63 && number < 0x1p63;
    reply_.Integer(fits ? static_cast<int64_t>(number) : INT64_MIN);
  }

  void AddBoolean(bool value) {
    if (sandbox_.state().resp3) return reply_.Truth(value);
    value ? reply_.Integer(1) : reply_.Nil();
  }

  // Leaves the field on the stack only if it is of that type.
  bool Has(int table, std::string_view field, int type) {
    if (PushRawField(lua_, table, field) == type) return true;
    lua_pop(lua_, 1);
    return false;
  }

  // One line of the string on top of the stack, so that no protocol's framing can break.
  std::string_view Line() {
    std::string& line = sandbox_.state().text;
    line = lua_tostring(lua_, -1);
    for (char& byte : line) {
      if (byte == '\r' || byte == '\n') byte = ' ';
    }
    if (ascii_lines_) line = Printable(line);
    return line;
  }

  bool AddTagged(int table) {
    if (Has(table, "err", LUA_TSTRING)) {
      reply_.Error(Line());
    } else if (Has(table, "ok", LUA_TSTRING)) {
      reply_.Status(Line());
    } else if (Has(table, "double", LUA_TNUMBER)) {
      reply_.Double(lua_tonumber(lua_, -1));
    } else if (Has(table, "big_number", LUA_TSTRING)) {
      reply_.BigNumber(Line());
    } else if (Has(table, "verbatim_string", LUA_TTABLE) && Has(-1, "format", LUA_TSTRING) &&
               Has(-2, "string", LUA_TSTRING)) {
      reply_.Verbatim(StringAt(lua_, -1));
    } else {
      return false;
    }
    return true;
  }

  bool AddCollection(int table, int depth_left) {
    if (depth_left-- == 0) return false;
    const bool is_map = Has(table, "map", LUA_TTABLE);
    const bool is_set = !is_map && Has(table, "set", LUA_TTABLE);
    const size_t header = reply_.size();
    is_map ? reply_.Map(0) : is_set ? reply_.Set(0) : reply_.Array(0);
    CheckRoom();
    const int top = lua_gettop(lua_);
    int size = 0;
    if (is_map || is_set) {
      for (lua_pushnil(lua_); lua_next(lua_, top) != 0; lua_pop(lua_, 1), ++size) {
        if (!Add(top + 1, depth_left) || (is_map && !Add(top + 2, depth_left))) return false;
      }
    } else {
      for (; lua_rawgeti(lua_, table, size + 1), !lua_isnil(lua_, -1); lua_pop(lua_, 1), ++size) {
        if (!Add(top + 1, depth_left)) return false;
      }
    }
    reply_.SetItemCount(header, size);
    return true;
  }

  lua_State* lua_;
  Sandbox& sandbox_;
  RecordedReply& reply_;
  bool ascii_lines_;
};

}  // namespace

void PushReply(lua_State* lua, const RecordedReply& reply) {
  RecordedReply::Reader reader(reply);
  PushNext(lua, reader, reply.resp3());
}

void PushTagged(lua_State* lua, std::string_view tag, std::string_view text) {
  PushString(lua, text);
  Tag(lua, tag);
}

bool RecordResult(lua_State* lua, int max_depth, bool ascii_lines) {
  Sandbox& sandbox = Sandbox::Of(lua);
  sandbox.state().reply.Restart(true, sandbox.room_bytes());
  return Recorder(lua, ascii_lines).Add(lua_gettop(lua), max_depth);
}

}  // namespace lapse::scripts
