#pragma once

#include <openssl/sha.h>

#include <array>
#include <string_view>

namespace lapse::scripts {

using Sha1Hex = std::array<char, 2 * SHA_DIGEST_LENGTH>;

// In lower case.
inline Sha1Hex Sha1Of(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
  SHA1(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  Sha1Hex hex{};
  for (size_t i = 0; i < digest.size(); ++i) {
    hex[2 * i] = kDigits[digest[i] >> 4];
    hex[2 * i + 1] = kDigits[digest[i] & 15];
  }
  return hex;
}

inline std::string_view ViewOf(const Sha1Hex& hex) { return {hex.data(), hex.size()}; }

}  // namespace lapse::scripts
