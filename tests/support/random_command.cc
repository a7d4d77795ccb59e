#include "tests/support/random_command.h"

#include <array>
#include <cstddef>
#include <cstdint>

namespace lapse {
namespace {

using Words = std::vector<std::string>;

// Mostly packed in its entry, sometimes boxed, and seldom longer than a snapshot's piece.
std::string AnyValue(Random& random) {
  const uint64_t kind = random.Below(400);
  const size_t size = kind == 0 ? 300'000 + random.Below(300'000)
                                : random.Below(kind < 60 ? size_t{20'000} : size_t{100});
  std::string value = std::to_string(random.Next());
  while (value.size() < size) value += value;
  value.resize(size);
  return value;
}

// Commands on a few keys of one type of collection.
class CollectionCommands {
 public:
  explicit CollectionCommands(Random& random) : random_(random) {}

  Words Next() {
    if (random_.Below(5) == 0) return OnWholeValue();
    if (type_ == "hash") return OnHash();
    if (type_ == "set") return OnSet();
    if (type_ == "stream") return OnStream();
    return type_ == "list" ? OnList() : OnSortedSet();
  }

 private:
  static constexpr std::array kTypes{"hash", "set", "list", "zset", "stream"};

  std::string Below(uint64_t bound) { return std::to_string(random_.Below(bound)); }
  std::string Key() { return type_ + ":" + Below(4); }
  std::string Name() { return "m" + Below(200); }

  // Mostly a few members, sometimes too many to pack, and seldom more than a snapshot's piece.
  Words WithMembers(const char* verb, bool pairs = false) {
    const uint64_t kind = random_.Below(100);
    const size_t count = 1 + random_.Below(kind < 20 ? 300 : 4);
    const std::string padding(kind % 25 == 0 ? 9'000 : 0, '.');
    Words command{verb, Key()};
    for (size_t i = 0; i < (kind == 0 ? 50 : count); ++i) {
      if (pairs) command.push_back(Below(200));
      command.push_back(Name() + (i < 50 ? padding : ""));
    }
    return command;
  }

  Words OneOf(std::vector<Words> commands) { return commands[random_.Below(commands.size())]; }

  Words OnWholeValue() {
    return OneOf({{"COPY", Key(), Key(), "REPLACE", "DB", Below(2)},
                  {"COPY", "key:" + Below(300), "key:" + Below(300), "REPLACE"},
                  {"RENAME", Key(), Key()},
                  {"RENAME", Key(), "key:" + Below(300)},
                  {"MOVE", Key(), Below(2)},
                  {"PEXPIRE", Key(), Below(2'000)},
                  {"UNLINK", Key()}});
  }

  Words OnHash() {
    if (random_.Below(2) == 0) return WithMembers("HSET", true);
    Words remove{"HDEL", Key()};
    for (size_t i = random_.Below(400); i > 0; --i) remove.push_back(Below(200));
    return OneOf({remove, {"HINCRBY", Key(), "count", "3"}, {"HSETNX", Key(), Below(200), Name()}});
  }

  Words OnSet() {
    if (random_.Below(2) == 0) return WithMembers(random_.Below(4) == 0 ? "SREM" : "SADD");
    return OneOf({{"SPOP", Key()},
                  {"SPOP", Key(), Below(150)},
                  {"SMOVE", Key(), Key(), Name()},
                  {"SUNIONSTORE", Key(), Key(), Key()},
                  {"SDIFFSTORE", Key(), Key(), Key()}});
  }

  Words OnList() {
    if (random_.Below(3) == 0) return WithMembers(random_.Below(2) == 0 ? "LPUSH" : "RPUSH");
    return OneOf({{"LPOP", Key(), Below(100)},
                  {"LMOVE", Key(), Key(), "RIGHT", "LEFT"},
                  {"LSET", Key(), Below(20), Name()},
                  {"LINSERT", Key(), "AFTER", Name(), Name()},
                  {"LREM", Key(), "-" + Below(3), Name()},
                  {"LTRIM", Key(), Below(3), Below(400)}});
  }

  Words OnStream() {
    if (random_.Below(2) == 0) {
      return {"XADD", Key(), "1-*", "field", std::string(random_.Below(20) == 0 ? 9'000 : 9, '.')};
    }
    const std::string id = "1-" + Below(20);
    return OneOf({{"XGROUP", "CREATE", Key(), "group", "0", "MKSTREAM"},
                  {"XREADGROUP", "GROUP", "group", Below(2), "COUNT", "3", "STREAMS", Key(), ">"},
                  {"XACK", Key(), "group", id},
                  {"XAUTOCLAIM", Key(), "group", Below(2), "0", id},
                  {"XGROUP", "DELCONSUMER", Key(), "group", Below(2)},
                  {"XDEL", Key(), id},
                  {"XTRIM", Key(), "MAXLEN", Below(20)}});
  }

  Words OnSortedSet() {
    if (random_.Below(2) == 0) return WithMembers("ZADD", true);
    return OneOf({{"ZINCRBY", Key(), "0.1", Name()},
                  {"ZPOPMAX", Key(), Below(20)},
                  {"ZREMRANGEBYSCORE", Key(), Below(50), Below(200)},
                  {"ZUNIONSTORE", Key(), "2", Key(), "set:0", "AGGREGATE", "MAX"},
                  {"ZRANGESTORE", Key(), Key(), "1", "-2"}});
  }

  Random& random_;
  const std::string type_ = kTypes.at(random_.Below(kTypes.size()));
};

}  // namespace

std::vector<std::string> RandomCommand(Random& random) {
  const auto below = [&](uint64_t bound) { return std::to_string(random.Below(bound)); };
  const std::string key = "key:" + below(300);
  const std::string ttl_ms = std::to_string(1 + random.Below(2'000));
  if (random.Below(4'000) == 0) return {random.Below(2) == 0 ? "FLUSHDB" : "FLUSHALL"};
  if (random.Below(500) == 0) return {"SWAPDB", "0", "1"};
  if (random.Below(3) == 0) return CollectionCommands(random).Next();
  switch (random.Below(16)) {
    case 0:
      return {"SELECT", below(2)};
    case 1:
      return {"GET", key};
    case 2:
      return {"DEL", key, "key:" + below(300)};
    case 3:
      return {"PEXPIRE", key, ttl_ms};
    case 4:
      return {"PERSIST", key};
    case 5:
      return {"INCR", "counter:" + below(20)};
    case 6:
    case 7:
      return {"APPEND", key, AnyValue(random)};
    case 8:
      return {"SETRANGE", key, below(10'000), below(1'000'000)};
    case 9: {
      const std::string value = below(1'000'000);
      return {"MSET", "twin:a", value, key, AnyValue(random), "twin:b", value};
    }
    case 10:
    case 11:
      return {"SET", key, AnyValue(random), "PX", ttl_ms};
    default:
      return {"SET", key, AnyValue(random)};
  }
}

}  // namespace lapse
