#pragma once

#include <openssl/sha.h>

#include <array>
#include <string_view>

#include "absl/strings/escaping.h"

namespace lapse::scripts {

using Sha1Hex = std::array<char, 2 * SHA_DIGEST_LENGTH>;

// In lower case.
inline Sha1Hex Sha1Of(std::string_view bytes) {
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
  SHA1(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  Sha1Hex hex{};
  absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), digest.size()})
      .copy(hex.data(), hex.size());
  return hex;
}

inline std::string_view ViewOf(const Sha1Hex& hex) { return {hex.data(), hex.size()}; }

}  // namespace lapse::scripts
