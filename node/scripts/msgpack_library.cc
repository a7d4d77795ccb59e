#include <algorithm>
#include <bit>
#include <cmath>

#include "node/scripts/libraries.h"
#include "node/scripts/sandbox.h"

// MessagePack, with the interface and the choices of Redis's cmsgpack.
namespace lapse::scripts {
namespace {

// The first bytes of the forms that have a size. Each next code doubles the bytes of the size.
enum Code : uint8_t {
  kFixMap = 0x80,
  kFixArray = 0x90,
  kFixString = 0xa0,
  kNil = 0xc0,
  kFalse = 0xc2,
  kTrue = 0xc3,
  kFloat = 0xca,
  kDouble = 0xcb,
  kUnsigned8 = 0xcc,
  kSigned8 = 0xd0,
  kString8 = 0xd9,
  kArray16 = 0xdc,
  kMap16 = 0xde,
  kFixNegative = 0xe0,
};

class Packer {
 public:
  explicit Packer(lua_State* lua)
      : lua_(lua), sandbox_(Sandbox::Of(lua)), out_(sandbox_.state().text) {
    out_.clear();
  }

  std::string_view bytes() const { return out_; }

  void Add(int index, int depth) {
    // Deeper tables become nil, which is how cycles end.
    constexpr int kMaxDepth = 16;
    sandbox_.Require(out_.size());
    switch (lua_type(lua_, index)) {
      case LUA_TBOOLEAN:
        return Put(lua_toboolean(lua_, index) != 0 ? kTrue : kFalse);
      case LUA_TNUMBER:
        return AddNumber(lua_tonumber(lua_, index));
      case LUA_TSTRING:
        return AddString(StringAt(lua_, index));
      case LUA_TTABLE:
        return depth < kMaxDepth ? AddTable(index, depth + 1) : Put(kNil);
      default:
        return Put(kNil);
    }
  }

 private:
  void Put(uint64_t code, uint64_t number = 0, int bytes = 0) {
    out_.push_back(static_cast<char>(code));
    while (bytes-- > 0) out_.push_back(static_cast<char>(number >> 8 * bytes));
  }

  // In the shortest of the forms from `code` on, of which the first has `bytes`.
  void PutShortest(int code, int bytes, uint64_t number, uint64_t magnitude) {
    for (; bytes < 8 && magnitude >> 8 * bytes != 0; bytes *= 2) ++code;
    Put(code, number, bytes);
  }

  void AddNumber(double number) {
    if (number >= -0x1p63 && number < 0x1p63 && number == std::floor(number)) {
      const auto integer = static_cast<int64_t>(number);
      if (integer >= -32 && integer < 128) return Put(integer);
      if (integer > 0) return PutShortest(kUnsigned8, 1, integer, integer);
      return PutShortest(kSigned8, 1, integer, static_cast<uint64_t>(~integer) << 1);
    }
    const auto narrow = static_cast<float>(number);
    if (narrow == number) return Put(kFloat, std::bit_cast<uint32_t>(narrow), 4);
    Put(kDouble, std::bit_cast<uint64_t>(number), 8);
  }

  void AddString(std::string_view text) {
    sandbox_.Require(out_.size() + text.size());
    const size_t size = text.size();
    size < 32 ? Put(kFixString | size) : PutShortest(kString8, 1, size, size);
    out_.append(text);
  }

  void AddTable(int index, int depth) {
    luaL_checkstack(lua_, 3, "in cmsgpack.pack");
    size_t size = 0;
    double highest = 0;
    bool is_array = true;
    for (lua_pushnil(lua_); lua_next(lua_, index) != 0; lua_pop(lua_, 1)) {
      const double key = lua_type(lua_, -2) == LUA_TNUMBER ? lua_tonumber(lua_, -2) : 0;
      is_array = is_array && key >= 1 && key == std::floor(key);
      highest = std::max(highest, key);
      ++size;
    }
    const int top = lua_gettop(lua_);
    if (is_array && highest == static_cast<double>(size)) {
      size < 16 ? Put(kFixArray | size) : PutShortest(kArray16, 2, size, size);
      for (size_t i = 1; i <= size; ++i, lua_pop(lua_, 1)) {
        lua_rawgeti(lua_, index, static_cast<int>(i));
        Add(top + 1, depth);
      }
      return;
    }
    size < 16 ? Put(kFixMap | size) : PutShortest(kMap16, 2, size, size);
    for (lua_pushnil(lua_); lua_next(lua_, index) != 0; lua_pop(lua_, 1)) {
      Add(top + 1, depth);
      Add(top + 2, depth);
    }
  }

  lua_State* lua_;
  Sandbox& sandbox_;
  std::string& out_;
};

class Unpacker {
 public:
  Unpacker(lua_State* lua, std::string_view bytes) : lua_(lua), rest_(bytes) {}

  size_t bytes_left() const { return rest_.size(); }

  void Push(int depth) {
    if (depth > RunState::kMaxNesting) luaL_error(lua_, "Too many nested tables in input.");
    luaL_checkstack(lua_, 3, "too many return values at once; use unpack_one or unpack_limit");
    Sandbox::Of(lua_).CheckLimits();
    const auto code = static_cast<int>(Number(1));
    const auto among = [code](int first, int count) {
      return code >= first && code < first + count;
    };
    if (code < kFixMap || code >= kFixNegative) return PushNumber(static_cast<int8_t>(code));
    if (code < kFixArray) return PushMap(code - kFixMap, depth);
    if (code < kFixString) return PushArray(code - kFixArray, depth);
    if (code < kNil) return PushString(lua_, Take(code - kFixString));
    if (code == kNil) return lua_pushnil(lua_);
    if (among(kFalse, 2)) return lua_pushboolean(lua_, code - kFalse);
    if (code == kFloat) return PushNumber(std::bit_cast<float>(static_cast<uint32_t>(Number(4))));
    if (code == kDouble) return PushNumber(std::bit_cast<double>(Number(8)));
    if (among(kUnsigned8, 4)) return PushNumber(Number(1 << (code - kUnsigned8)));
    if (among(kSigned8, 4)) return PushSigned(1 << (code - kSigned8));
    if (among(kString8, 3)) return PushString(lua_, Take(Number(1 << (code - kString8))));
    if (among(kArray16, 2)) return PushArray(Number(2 << (code - kArray16)), depth);
    if (among(kMap16, 2)) return PushMap(Number(2 << (code - kMap16)), depth);
    luaL_error(lua_, "Bad data format in input.");
  }

 private:
  std::string_view Take(size_t bytes) {
    if (bytes > rest_.size()) luaL_error(lua_, "Missing bytes in input.");
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(bytes);
    return taken;
  }

  uint64_t Number(int bytes) {
    uint64_t number = 0;
    for (const unsigned char byte : Take(bytes)) number = number << 8 | byte;
    return number;
  }

  void PushNumber(auto number) { lua_pushnumber(lua_, static_cast<lua_Number>(number)); }

  void PushSigned(int bytes) {
    const int unused_bits = 64 - 8 * bytes;
    PushNumber(static_cast<int64_t>(Number(bytes) << unused_bits) >> unused_bits);
  }

  void PushArray(uint64_t size, int depth) {
    lua_newtable(lua_);
    for (uint64_t i = 1; i <= size; ++i) {
      Push(depth + 1);
      lua_rawseti(lua_, -2, static_cast<int>(i));
    }
  }

  void PushMap(uint64_t size, int depth) {
    lua_newtable(lua_);
    for (uint64_t i = 0; i < size; ++i) {
      Push(depth + 1);
      Push(depth + 1);
      lua_rawset(lua_, -3);
    }
  }

  lua_State* lua_;
  std::string_view rest_;
};

int MsgpackPack(lua_State* lua) {
  const int count = lua_gettop(lua);
  if (count == 0) return luaL_argerror(lua, 0, "MessagePack pack needs input.");
  Packer packer(lua);
  for (int i = 1; i <= count; ++i) packer.Add(i, 0);
  PushString(lua, packer.bytes());
  return 1;
}

// Unless both are 0, the results begin with the offset at which to go on, or -1 at the end.
int UnpackSome(lua_State* lua, int limit, int offset) {
  const std::string_view bytes = CheckString(lua, 1);
  const auto size = static_cast<int>(bytes.size());
  if (offset < 0 || limit < 0) {
    return luaL_error(lua, "Invalid request to unpack with offset of %d and limit of %d.", offset,
                      limit);
  }
  if (offset > size) {
    return luaL_error(lua, "Start offset %d greater than input length %d.", offset, size);
  }
  const bool all = limit == 0 && offset == 0;
  Unpacker unpacker(lua, bytes.substr(offset));
  int count = 0;
  for (; unpacker.bytes_left() > 0 && (all || count < limit); ++count) unpacker.Push(0);
  if (all) return count;
  const auto left = static_cast<int>(unpacker.bytes_left());
  lua_pushinteger(lua, left == 0 ? -1 : size - left);
  lua_insert(lua, -count - 1);
  return count + 1;
}

int MsgpackUnpack(lua_State* lua) { return UnpackSome(lua, 0, 0); }

int UnpackOne(lua_State* lua) { return UnpackSome(lua, 1, luaL_optint(lua, 2, 0)); }

int UnpackLimit(lua_State* lua) {
  return UnpackSome(lua, luaL_checkint(lua, 2), luaL_optint(lua, 3, 0));
}

}  // namespace

void PushMsgpackLibrary(lua_State* lua) {
  lua_newtable(lua);
  SetFunctions(lua, {{"pack", MsgpackPack},
                     {"unpack", MsgpackUnpack},
                     {"unpack_one", UnpackOne},
                     {"unpack_limit", UnpackLimit}});
}

}  // namespace lapse::scripts
