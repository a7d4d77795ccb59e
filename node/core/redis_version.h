#pragma once

namespace lapse {

// Clients choose what to send by it: the commands that Lapse has behave as in this release.
inline constexpr const char* kRedisVersion = "7.2.4";
inline constexpr int kRedisVersionNumber = 0x070204;

}  // namespace lapse
