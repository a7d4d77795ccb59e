#include "node/auth/password.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <array>

#include "common/check.h"

namespace lapse {

std::string Sha256(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  LAPSE_CHECK(SHA256(data, bytes.size(), digest.data()) != nullptr);
  return {digest.begin(), digest.end()};
}

void Password::Set(std::string_view password) {
  const MutexLock lock(mutex_);
  digest_ = password.empty() ? "" : Sha256(password);
  is_set_ = !password.empty();
}

bool Password::Accepts(std::string_view guess) const {
  const std::string guessed = Sha256(guess);
  const MutexLock lock(mutex_);
  return !is_set_ || CRYPTO_memcmp(guessed.data(), digest_.data(), guessed.size()) == 0;
}

}  // namespace lapse
