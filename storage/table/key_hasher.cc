#include "storage/table/key_hasher.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/random.h"

namespace lapse {

// XXH3's own seeding leaves most of its secret public, so derive all of it.
KeyHasher::KeyHasher(uint64_t seed) : seed_(seed) {
  Random random(seed);
  for (uint64_t& word : secret_) word = random.Next();
}

uint64_t KeyHasher::operator()(std::string_view key) const {
  return XXH3_64bits_withSecret(key.data(), key.size(), secret_.data(), sizeof(secret_));
}

uint64_t KeyHasher::OfPieces(std::span<const std::string_view> pieces) const {
  XXH3_state_t state{};
  XXH3_64bits_reset_withSecret(&state, secret_.data(), sizeof(secret_));
  for (const std::string_view piece : pieces) {
    XXH3_64bits_update(&state, piece.data(), piece.size());
  }
  return XXH3_64bits_digest(&state);
}

}  // namespace lapse
