#pragma once

#include <cstdint>
#include <string_view>

namespace lapse {

// `before` is the CRC32C of the bytes that precede these, if any do.
uint32_t Crc32c(std::string_view bytes, uint32_t before = 0);

}  // namespace lapse
