#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace lapse {

// Hashes keys so that one who lacks the seed cannot make them collide. The
// result orders a snapshot's chunks, so it is part of the file format.
class KeyHasher {
 public:
  explicit KeyHasher(uint64_t seed);

  uint64_t seed() const { return seed_; }
  uint64_t operator()(std::string_view key) const;

 private:
  uint64_t seed_;
  std::array<uint64_t, 24> secret_;
};

// The hash values from `first` to `last`, both included.
struct HashInterval {
  uint64_t first = 0;
  uint64_t last = UINT64_MAX;

  bool contains(uint64_t hash) const { return first <= hash && hash <= last; }
};

}  // namespace lapse
