#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>

#include "node/scripts/libraries.h"
#include "node/scripts/sandbox.h"

// Lua's patterns. Its own matcher cannot be interrupted, and recurses until the stack ends.
namespace lapse::scripts {
namespace {

constexpr size_t kNoMatch = std::string_view::npos;

bool IsOfClass(unsigned char byte, unsigned char name) {
  int member = 0;
  switch (std::tolower(name)) {
    case 'a':
      member = std::isalpha(byte);
      break;
    case 'c':
      member = std::iscntrl(byte);
      break;
    case 'd':
      member = std::isdigit(byte);
      break;
    case 'l':
      member = std::islower(byte);
      break;
    case 'p':
      member = std::ispunct(byte);
      break;
    case 's':
      member = std::isspace(byte);
      break;
    case 'u':
      member = std::isupper(byte);
      break;
    case 'w':
      member = std::isalnum(byte);
      break;
    case 'x':
      member = std::isxdigit(byte);
      break;
    case 'z':
      member = byte == 0 ? 1 : 0;
      break;
    default:
      return byte == name;
  }
  return (member != 0) == (name >= 'a');
}

// `set` is what stands between the brackets.
bool IsInSet(unsigned char byte, std::string_view set) {
  const bool negated = set.starts_with('^');
  const auto at = [set](size_t index) { return static_cast<unsigned char>(set[index]); };
  for (size_t i = negated ? 1 : 0; i < set.size(); ++i) {
    bool found = at(i) == byte;
    if (set[i] == '%') {
      found = IsOfClass(byte, ++i < set.size() ? at(i) : ']');
    } else if (i + 2 < set.size() && set[i + 1] == '-') {
      found = at(i) <= byte && byte <= at(i + 2);
      i += 2;
    }
    if (found) return !negated;
  }
  return negated;
}

// Positions are offsets into the text. As in Lua 5.1, a pattern ends at a zero byte.
class Matcher {
 public:
  Matcher(lua_State* lua, std::string_view text)
      : lua_(lua), sandbox_(Sandbox::Of(lua)), text_(text) {}

  // Returns the end of a match that begins at `start`, or kNoMatch.
  size_t MatchAt(size_t start, const char* pattern) {
    count_ = 0;
    start_ = start;
    return end_ = Match(start, pattern);
  }

  // A pattern without captures has the whole match as its first.
  void PushCapture(int index) const {
    if (index == 0 && count_ == 0) return PushString(lua_, text_.substr(start_, end_ - start_));
    if (index >= count_) luaL_error(lua_, "invalid capture index");
    const auto [start, size] = captures_[index];
    if (size == kOpen) luaL_error(lua_, "unfinished capture");
    if (size == kPosition) return lua_pushinteger(lua_, static_cast<lua_Integer>(start + 1));
    PushString(lua_, text_.substr(start, size));
  }

  int PushCaptures(int at_least) const {
    const int count = std::max(count_, at_least);
    luaL_checkstack(lua_, count, "too many captures");
    for (int i = 0; i < count; ++i) PushCapture(i);
    return count;
  }

 private:
  static constexpr size_t kOpen = SIZE_MAX;
  static constexpr size_t kPosition = SIZE_MAX - 1;

  struct Capture {
    size_t start;
    size_t size;
  };

  size_t Match(size_t at, const char* pattern) {
    if (++depth_ > RunState::kMaxNesting) luaL_error(lua_, "pattern too complex");
    while (at != kNoMatch && *pattern != '\0') {
      sandbox_.CheckLimits();
      at = Step(at, pattern);
    }
    --depth_;
    return at;
  }

  // Matches the pattern's first item and moves past it. One that can backtrack matches all the
  // rest.
  size_t Step(size_t at, const char*& pattern) {
    const char first = pattern[0];
    const char second = pattern[1];
    if (first == '(') return OpenCapture(at, std::exchange(pattern, "") + 1);
    if (first == ')') return CloseCapture(at, std::exchange(pattern, "") + 1);
    if (first == '$' && second == '\0') {
      ++pattern;
      return at == text_.size() ? at : kNoMatch;
    }
    if (first == '%' && second == 'b') return Balanced(at, pattern);
    if (first == '%' && second == 'f') return Frontier(at, pattern);
    if (first == '%' && second >= '0' && second <= '9') {
      pattern += 2;
      return SameAsCapture(at, second - '1');
    }
    const std::string_view item = TakeItem(pattern);
    switch (*pattern) {
      case '?':
        return Optional(at, item, pattern);
      case '*':
        return Longest(at, item, std::exchange(pattern, "") + 1);
      case '+':
        return Accepts(item, at) ? Longest(at + 1, item, std::exchange(pattern, "") + 1) : kNoMatch;
      case '-':
        return Shortest(at, item, std::exchange(pattern, "") + 1);
      default:
        return Accepts(item, at) ? at + 1 : kNoMatch;
    }
  }

  // An item stands for one byte: a literal, a dot, a class or a set.
  std::string_view TakeItem(const char*& pattern) const {
    const char* start = pattern++;
    if (*start == '%') {
      if (*pattern++ == '\0') luaL_error(lua_, "malformed pattern (ends with '%%')");
    } else if (*start == '[') {
      if (*pattern == '^') ++pattern;
      do {
        if (*pattern == '\0') luaL_error(lua_, "malformed pattern (missing ']')");
        pattern += pattern[0] == '%' && pattern[1] != '\0' ? 2 : 1;
      } while (*pattern != ']');
      ++pattern;
    }
    return {start, pattern};
  }

  bool Accepts(std::string_view item, size_t at) const {
    if (at == text_.size()) return false;
    if (item.size() == 1) return item[0] == '.' || item[0] == text_[at];
    if (item[0] == '%') return IsOfClass(text_[at], item[1]);
    sandbox_.CheckLimits();
    return IsInSet(text_[at], item.substr(1, item.size() - 2));
  }

  size_t Optional(size_t at, std::string_view item, const char*& pattern) {
    ++pattern;
    const size_t end = Accepts(item, at) ? Match(at + 1, pattern) : kNoMatch;
    if (end == kNoMatch) return at;
    pattern = "";
    return end;
  }

  size_t Longest(size_t at, std::string_view item, const char* rest) {
    size_t next = at;
    while (Accepts(item, next)) ++next;
    for (;; --next) {
      const size_t end = Match(next, rest);
      if (end != kNoMatch || next == at) return end;
    }
  }

  size_t Shortest(size_t at, std::string_view item, const char* rest) {
    for (;; ++at) {
      const size_t end = Match(at, rest);
      if (end != kNoMatch || !Accepts(item, at)) return end;
    }
  }

  size_t OpenCapture(size_t at, const char* rest) {
    if (count_ == LUA_MAXCAPTURES) luaL_error(lua_, "too many captures");
    const bool is_position = *rest == ')';
    captures_[count_++] = {at, is_position ? kPosition : kOpen};
    const size_t end = Match(at, is_position ? rest + 1 : rest);
    if (end == kNoMatch) --count_;
    return end;
  }

  size_t CloseCapture(size_t at, const char* rest) {
    int index = count_ - 1;
    while (index >= 0 && captures_[index].size != kOpen) --index;
    if (index < 0) return luaL_error(lua_, "invalid pattern capture");
    captures_[index].size = at - captures_[index].start;
    const size_t end = Match(at, rest);
    if (end == kNoMatch) captures_[index].size = kOpen;
    return end;
  }

  size_t SameAsCapture(size_t at, int index) const {
    if (index < 0 || index >= count_ || captures_[index].size == kOpen) {
      return luaL_error(lua_, "invalid capture index");
    }
    const auto [start, size] = captures_[index];
    const bool same = size != kPosition && text_.substr(at).starts_with(text_.substr(start, size));
    return same ? at + size : kNoMatch;
  }

  size_t Balanced(size_t at, const char*& pattern) const {
    if (pattern[2] == '\0' || pattern[3] == '\0') luaL_error(lua_, "unbalanced pattern");
    const char opener = pattern[2];
    const char closer = pattern[3];
    pattern += 4;
    if (!text_.substr(at).starts_with(opener)) return kNoMatch;
    size_t open = 1;
    while (++at < text_.size()) {
      if (text_[at] == closer) {
        if (--open == 0) return at + 1;
      } else if (text_[at] == opener) {
        ++open;
      }
    }
    return kNoMatch;
  }

  size_t Frontier(size_t at, const char*& pattern) const {
    pattern += 2;
    if (*pattern != '[') luaL_error(lua_, "missing '[' after '%%f' in pattern");
    const std::string_view item = TakeItem(pattern);
    const std::string_view set = item.substr(1, item.size() - 2);
    const char before = at > 0 ? text_[at - 1] : '\0';
    const char after = at < text_.size() ? text_[at] : '\0';
    return !IsInSet(before, set) && IsInSet(after, set) ? at : kNoMatch;
  }

  lua_State* lua_;
  Sandbox& sandbox_;
  std::string_view text_;
  size_t start_ = 0;
  size_t end_ = 0;
  int depth_ = 0;
  int count_ = 0;
  std::array<Capture, LUA_MAXCAPTURES> captures_;
};

int PushBounds(lua_State* lua, size_t start, size_t end) {
  lua_pushinteger(lua, static_cast<lua_Integer>(start + 1));
  lua_pushinteger(lua, static_cast<lua_Integer>(end));
  return 2;
}

template <bool kFind>
int Search(lua_State* lua) {
  const std::string_view text = CheckString(lua, 1);
  const std::string_view pattern = CheckString(lua, 2);
  const auto size = static_cast<lua_Integer>(text.size());
  const lua_Integer given = luaL_optinteger(lua, 3, 1);
  size_t start = std::clamp<lua_Integer>(given < 0 ? given + size : given - 1, 0, size);
  if (kFind && (lua_toboolean(lua, 4) != 0 || !std::strpbrk(pattern.data(), "^$*+?.([%-"))) {
    const void* found =
        memmem(text.data() + start, text.size() - start, pattern.data(), pattern.size());
    if (found != nullptr) {
      start = static_cast<const char*>(found) - text.data();
      return PushBounds(lua, start, start + pattern.size());
    }
  } else {
    const bool anchored = pattern.starts_with('^');
    Matcher matcher(lua, text);
    do {
      const size_t end = matcher.MatchAt(start, pattern.data() + (anchored ? 1 : 0));
      if (end == kNoMatch) continue;
      const int bounds = kFind ? PushBounds(lua, start, end) : 0;
      return bounds + matcher.PushCaptures(kFind ? 0 : 1);
    } while (!anchored && start++ < text.size());
  }
  lua_pushnil(lua);
  return 1;
}

// Its upvalues are the text, the pattern and where to go on.
int NextMatch(lua_State* lua) {
  const std::string_view text = StringAt(lua, lua_upvalueindex(1));
  const char* pattern = lua_tostring(lua, lua_upvalueindex(2));
  Matcher matcher(lua, text);
  for (size_t start = lua_tointeger(lua, lua_upvalueindex(3)); start <= text.size(); ++start) {
    const size_t end = matcher.MatchAt(start, pattern);
    if (end == kNoMatch) continue;
    lua_pushinteger(lua, static_cast<lua_Integer>(std::max(end, start + 1)));
    lua_replace(lua, lua_upvalueindex(3));
    return matcher.PushCaptures(1);
  }
  return 0;
}

int AllMatches(lua_State* lua) {
  CheckString(lua, 1);
  CheckString(lua, 2);
  lua_settop(lua, 2);
  lua_pushinteger(lua, 0);
  lua_pushcclosure(lua, NextMatch, 3);
  return 1;
}

void AddExpansion(lua_State* lua, const Matcher& matcher, std::string_view whole,
                  luaL_Buffer& out) {
  const std::string_view model = StringAt(lua, 3);
  for (size_t i = 0; i < model.size(); ++i) {
    const bool escaped = model[i] == '%';
    if (escaped) ++i;
    const char byte = i < model.size() ? model[i] : '\0';
    if (!escaped || byte < '0' || byte > '9') {
      luaL_addchar(&out, byte);
    } else if (byte == '0') {
      luaL_addlstring(&out, whole.data(), whole.size());
    } else {
      matcher.PushCapture(byte - '1');
      luaL_addvalue(&out);
    }
  }
}

void AddReplacement(lua_State* lua, const Matcher& matcher, std::string_view whole,
                    luaL_Buffer& out) {
  if (lua_isfunction(lua, 3)) {
    lua_pushvalue(lua, 3);
    lua_call(lua, matcher.PushCaptures(1), 1);
  } else if (lua_istable(lua, 3)) {
    matcher.PushCapture(0);
    lua_gettable(lua, 3);
  } else {
    return AddExpansion(lua, matcher, whole, out);
  }
  if (lua_toboolean(lua, -1) == 0) {
    lua_pop(lua, 1);
    PushString(lua, whole);
  } else if (lua_isstring(lua, -1) == 0) {
    luaL_error(lua, "invalid replacement value (a %s)", luaL_typename(lua, -1));
  }
  luaL_addvalue(&out);
}

int Substitute(lua_State* lua) {
  const std::string_view text = CheckString(lua, 1);
  const std::string_view pattern = CheckString(lua, 2);
  const int most = luaL_optint(lua, 4, INT32_MAX);
  luaL_argcheck(lua, lua_isstring(lua, 3) || lua_isfunction(lua, 3) || lua_istable(lua, 3), 3,
                "string/function/table expected");
  const bool anchored = pattern.starts_with('^');
  Matcher matcher(lua, text);
  luaL_Buffer out;
  luaL_buffinit(lua, &out);
  size_t at = 0;
  int count = 0;
  while (count < most) {
    Sandbox::Of(lua).CheckLimits();
    const size_t end = matcher.MatchAt(at, pattern.data() + (anchored ? 1 : 0));
    if (end != kNoMatch) {
      ++count;
      AddReplacement(lua, matcher, text.substr(at, end - at), out);
    }
    if (end != kNoMatch && end > at) {
      at = end;
    } else if (at < text.size()) {
      luaL_addchar(&out, text[at++]);
    } else {
      break;
    }
    if (anchored) break;
  }
  luaL_addlstring(&out, text.data() + at, text.size() - at);
  luaL_pushresult(&out);
  lua_pushinteger(lua, count);
  return 2;
}

}  // namespace

void MendPatterns(lua_State* lua) {
  SetFunctions(lua, {{"find", Search<true>},
                     {"match", Search<false>},
                     {"gmatch", AllMatches},
                     {"gfind", AllMatches},
                     {"gsub", Substitute}});
}

}  // namespace lapse::scripts
