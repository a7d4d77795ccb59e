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

}  // namespace lapse
