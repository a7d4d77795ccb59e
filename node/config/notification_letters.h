#pragma once

#include <cstdint>

#include "node/config/values.h"

// notify-keyspace-events is kept as the bits of EventClass, and one for each other letter.
namespace lapse {

// Lapse has no modules, but a setting made for Redis may ask for them.
inline constexpr uint16_t kModuleEvents = 1 << 13;

inline constexpr uint16_t kOnKeyChannels = 1 << 14;
inline constexpr uint16_t kOnEventChannels = 1 << 15;

OptionValue NotificationsValue();

}  // namespace lapse
