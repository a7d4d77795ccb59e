#include "tests/support/random_command.h"

#include <cstddef>
#include <cstdint>

namespace lapse {
namespace {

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

}  // namespace

std::vector<std::string> RandomCommand(Random& random) {
  const auto below = [&](uint64_t bound) { return std::to_string(random.Below(bound)); };
  const std::string key = "key:" + below(300);
  const std::string ttl_ms = std::to_string(1 + random.Below(2'000));
  if (random.Below(4'000) == 0) return {random.Below(2) == 0 ? "FLUSHDB" : "FLUSHALL"};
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
