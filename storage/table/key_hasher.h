#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace lapse {

// Hashes keys so that one who lacks the seed cannot make them collide. The
// result orders a snapshot's chunks, so it is part of the file format.
class KeyHasher {
 public:
  explicit KeyHasher(uint64_t seed);

  uint64_t seed() const { return seed_; }
  uint64_t operator()(std::string_view key) const;
  // The same as of the pieces joined.
  uint64_t OfPieces(std::span<const std::string_view> pieces) const;

 private:
  uint64_t seed_;
  std::array<uint64_t, 24> secret_;
};

struct HashedKey {
  std::string_view name;
  uint64_t hash = 0;
  const KeyHasher* hasher = nullptr;  // A store may have taken another since.
};

// The hash values from `first` to `last`, both included.
struct HashInterval {
  uint64_t first = 0;
  uint64_t last = UINT64_MAX;

  bool contains(uint64_t hash) const { return first <= hash && hash <= last; }
};

// A scan's cursor is the top of the next hash. It stays below 2^46, so it
// survives as a double, and in the 14 digits with which Lua prints one.
struct ScanCursor {
  static constexpr int kDroppedBits = 18;
  static constexpr uint64_t kMax = UINT64_MAX >> kDroppedBits;

  static uint64_t ToHash(uint64_t cursor) { return cursor << kDroppedBits; }
  static uint64_t FromHash(uint64_t hash) { return hash >> kDroppedBits; }
  // The last hash that has the same cursor.
  static uint64_t RoundUp(uint64_t hash) { return hash | ((1 << kDroppedBits) - 1); }
};

}  // namespace lapse
