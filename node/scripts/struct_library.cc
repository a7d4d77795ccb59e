#include <algorithm>
#include <bit>
#include <climits>

#include "node/scripts/libraries.h"
#include "node/scripts/sandbox.h"

// Binary records, with the formats of the struct library that Redis has.
namespace lapse::scripts {
namespace {

struct Field {
  char letter = '\0';  // Zero at the end of the format.
  size_t size = 0;
  size_t padding = 0;  // Before it.
  bool big_endian = false;

  bool is_string() const { return letter == 'c' || letter == 's'; }
  // Where the byte that is worth 256^`power` lies.
  size_t Place(size_t power) const { return big_endian ? size - 1 - power : power; }
};

class Format {
 public:
  explicit Format(lua_State* lua) : lua_(lua), rest_(luaL_checkstring(lua, 1)) {}

  // The next field, if the last one ended at `offset`.
  Field Next(size_t offset) {
    for (;; ++rest_) {
      if (*rest_ == '<' || *rest_ == '>') {
        big_endian_ = *rest_ == '>';
      } else if (*rest_ == '!') {
        alignment_ = TakeNumber(8);
        if (!std::has_single_bit(alignment_)) {
          luaL_error(lua_, "alignment %d is not a power of 2", static_cast<int>(alignment_));
        }
      } else if (*rest_ != ' ') {
        break;
      }
    }
    if (*rest_ == '\0') return {};
    Field field{.letter = *rest_, .big_endian = big_endian_};
    field.size = TakeSize();
    ++rest_;
    if (!field.is_string() && field.size > 0) {
      const size_t mask = std::min(field.size, alignment_) - 1;
      field.padding = (mask + 1 - (offset & mask)) & mask;
    }
    return field;
  }

 private:
  // The digits after the current letter. It stops on the last of them.
  size_t TakeNumber(size_t otherwise) {
    const auto digit_follows = [this] { return rest_[1] >= '0' && rest_[1] <= '9'; };
    size_t number = digit_follows() ? 0 : otherwise;
    while (digit_follows()) {
      number = number * 10 + (*++rest_ - '0');
      if (number > INT_MAX) luaL_error(lua_, "integral size overflow");
    }
    return number;
  }

  size_t TakeSize() {
    constexpr size_t kMaxIntegerBytes = 32;
    const auto is_one_of = [this](std::string_view letters) {
      return letters.find(*rest_) != std::string_view::npos;
    };
    if (is_one_of("s")) return 0;
    if (is_one_of("bBx")) return 1;
    if (is_one_of("hH")) return 2;
    if (is_one_of("f")) return 4;
    if (is_one_of("lLTd")) return 8;
    if (is_one_of("c")) return TakeNumber(1);
    if (!is_one_of("iI")) {
      luaL_argerror(lua_, 1, lua_pushfstring(lua_, "invalid format option '%c'", *rest_));
    }
    const size_t size = TakeNumber(4);
    if (size > kMaxIntegerBytes) {
      luaL_error(lua_, "integral size %d is larger than limit of 32", static_cast<int>(size));
    }
    return size;
  }

  lua_State* lua_;
  const char* rest_;
  bool big_endian_ = std::endian::native == std::endian::big;
  size_t alignment_ = 1;
};

uint64_t BitsOf(const Field& field, double number) {
  if (field.letter == 'f') return std::bit_cast<uint32_t>(static_cast<float>(number));
  if (field.letter == 'd') return std::bit_cast<uint64_t>(number);
  if (number >= 0) return number < 0x1p64 ? static_cast<uint64_t>(number) : 0;
  return number >= -0x1p63 ? static_cast<int64_t>(number) : INT64_MIN;
}

double NumberIn(const Field& field, std::string_view bytes) {
  const size_t size = std::min<size_t>(field.size, 8);
  uint64_t bits = 0;
  for (size_t power = 0; power < size; ++power) {
    bits |= uint64_t{static_cast<uint8_t>(bytes[field.Place(power)])} << 8 * power;
  }
  if (field.letter == 'f') return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (field.letter == 'd') return std::bit_cast<double>(bits);
  if (field.letter < 'a' || size == 0) return static_cast<double>(bits);
  const size_t unused_bits = 64 - 8 * size;
  return static_cast<double>(static_cast<int64_t>(bits << unused_bits) >> unused_bits);
}

int StructPack(lua_State* lua) {
  Format format(lua);
  Sandbox& sandbox = Sandbox::Of(lua);
  std::string& out = sandbox.state().text;
  out.clear();
  lua_pushnil(lua);
  int argument = 1;
  for (Field field; (field = format.Next(out.size())).letter != '\0';) {
    out.append(field.padding + (field.letter == 'x' ? 1 : 0), '\0');
    if (field.is_string()) {
      const std::string_view text = CheckString(lua, ++argument);
      luaL_argcheck(lua, text.size() >= field.size, argument, "string too short");
      sandbox.Require(out.size() + text.size());
      out.append(field.size > 0 ? text.substr(0, field.size) : text);
      if (field.letter == 's') out.push_back('\0');
    } else if (field.letter != 'x') {
      const uint64_t bits = BitsOf(field, luaL_checknumber(lua, ++argument));
      const size_t start = out.size();
      out.append(field.size, '\0');
      for (size_t power = 0; power < std::min<size_t>(field.size, 8); ++power) {
        out[start + field.Place(power)] = static_cast<char>(bits >> 8 * power);
      }
    }
  }
  PushString(lua, out);
  return 1;
}

// Returns the values, and then the position after them.
int StructUnpack(lua_State* lua) {
  Format format(lua);
  const std::string_view bytes = CheckString(lua, 2);
  const lua_Integer position = luaL_optinteger(lua, 3, 1);
  luaL_argcheck(lua, position > 0, 3, "offset must be 1 or greater");
  size_t offset = position - 1;
  int count = 0;
  for (Field field; (field = format.Next(offset)).letter != '\0'; offset += field.size) {
    offset += field.padding;
    luaL_checkstack(lua, 2, "too many results");
    if (field.letter == 'c' && field.size == 0) {
      if (count == 0 || lua_isnumber(lua, -1) == 0) {
        return luaL_error(lua, "format 'c0' needs a previous size");
      }
      field.size = BitsOf(field, lua_tonumber(lua, -1));
      lua_pop(lua, 1);
      --count;
    }
    const bool fits = offset <= bytes.size() && field.size <= bytes.size() - offset;
    luaL_argcheck(lua, fits, 2, "data string too short");
    if (field.letter == 'x') continue;
    ++count;
    if (field.letter == 's') {
      const size_t end = bytes.find('\0', offset);
      if (end == std::string_view::npos) return luaL_error(lua, "unfinished string in data");
      PushString(lua, bytes.substr(offset, end - offset));
      offset = end + 1;
    } else if (field.letter == 'c') {
      PushString(lua, bytes.substr(offset, field.size));
    } else {
      lua_pushnumber(lua, NumberIn(field, bytes.substr(offset)));
    }
  }
  lua_pushnumber(lua, static_cast<lua_Number>(offset) + 1);
  return count + 1;
}

int Size(lua_State* lua) {
  Format format(lua);
  size_t size = 0;
  for (Field field; (field = format.Next(size)).letter != '\0';) {
    luaL_argcheck(lua, field.letter != 's', 1, "option 's' has no fixed size");
    luaL_argcheck(lua, field.letter != 'c' || field.size > 0, 1, "option 'c0' has no fixed size");
    size += field.padding + field.size;
  }
  lua_pushnumber(lua, static_cast<lua_Number>(size));
  return 1;
}

}  // namespace

void PushStructLibrary(lua_State* lua) {
  lua_newtable(lua);
  SetFunctions(lua, {{"pack", StructPack}, {"unpack", StructUnpack}, {"size", Size}});
}

}  // namespace lapse::scripts
