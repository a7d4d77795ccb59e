#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace lapse {

// A bit each, since a listener chooses among them.
enum class EventClass : uint16_t {
  kGeneric = 1 << 0,
  kString = 1 << 1,
  kList = 1 << 2,
  kSet = 1 << 3,
  kHash = 1 << 4,
  kSortedSet = 1 << 5,
  kExpired = 1 << 6,
  kEvicted = 1 << 7,
  kNew = 1 << 8,
  kMiss = 1 << 9,
  kStream = 1 << 12,
};

// What happened to a key, by Redis's name for it.
struct KeyEvent {
  std::string_view name;  // A constant.
  uint32_t database;
  std::string key;
};

// Hears of a transaction's events once its changes are logged, while it still holds its stripes.
using KeyEventListener = std::function<void(std::span<const KeyEvent>)>;

}  // namespace lapse
