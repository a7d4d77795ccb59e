#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "storage/table/change.h"

// Packed bytes are a row of items, each after its length as a varint. Small
// collections lie in their entries in this form, and the log carries members in it.
namespace lapse {

// A hash's field and value, a sorted set's member and score, or else a name alone.
struct Member {
  std::string_view name;
  std::string_view value;

  double score() const {
    double score = 0;
    std::memcpy(&score, value.data(), sizeof score);
    return score;
  }
};

inline bool HasPairs(ValueType type) {
  return type == ValueType::kHash || type == ValueType::kSortedSet || type == ValueType::kStream;
}

// The order of a sorted set.
inline bool RanksBefore(double score, std::string_view name, const Member& other) {
  return score < other.score() || (score == other.score() && name < other.name);
}

void PackItem(std::string& packed, std::string_view item);
void PackMember(std::string& packed, ValueType type, const Member& member);
void PackScored(std::string& packed, std::string_view name, double score);

// Requires: well-formed bytes.
class PackedReader {
 public:
  explicit PackedReader(std::string_view packed) : next_(packed.data()), packed_(packed) {}

  bool done() const { return offset() == packed_.size(); }
  size_t offset() const { return next_ - packed_.data(); }

  std::string_view Item() {
    size_t size = 0;
    for (int shift = 0;; shift += 7) {
      const uint8_t byte = *next_++;
      size |= static_cast<size_t>(byte & 0x7f) << shift;
      if (byte < 0x80) break;
    }
    next_ += size;
    return {next_ - size, size};
  }

  Member Next(ValueType type) {
    const std::string_view name = Item();
    return {name, HasPairs(type) ? Item() : ""};
  }

  void Skip(size_t items) {
    for (; items > 0; --items) Item();
  }

 private:
  const char* next_;
  std::string_view packed_;
};

size_t CountMembers(ValueType type, std::string_view packed);

// For bytes from a file or another node: whether they are whole members of this type.
bool IsWellFormed(ValueType type, std::string_view packed);

// What an edit did.
struct Edited {
  size_t members = 0;  // How many a kAdd found missing, or a removal found present.
  bool changed = false;
};

// Makes a kAdd, kRemove, kSplice or kRemoveEqual change. Requires: it fits the value.
Edited EditPacked(std::string& packed, const Change& change);

}  // namespace lapse
